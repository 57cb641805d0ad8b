#include "tool/fabric.h"

#include <infiniband/umad_sm.h>

#include "wire/mad.h"

namespace lab {
namespace {

Device* device_named(const Host& host, std::string_view name) {
  const auto found =
      std::ranges::find_if(host.devices, [&](auto* device) { return device->info.name == name; });
  return found == host.devices.end() ? nullptr : *found;
}

Port& first_cabled(const std::vector<Port*>& ports) {
  const auto found = std::ranges::find_if(ports, [](const Port* port) { return port->cable.has_value(); });
  return found == ports.end() ? *ports.front() : **found;
}

// The first entry of the table is the port's own GUID, which the SM cannot change.
void set_guids(Port& port, size_t block, View data) {
  for (size_t i = block == 0 ? 1 : 0; i < 8; ++i) {
    port.alias_guids.erase(block * 8 + i);
    if (const uint64_t guid = get_be(data, i * 8, 8)) port.alias_guids[block * 8 + i] = guid;
  }
}

}  // namespace

bool may_talk(uint16_t a, uint16_t b) {
  return (a & ~kFullMember) != 0 && ((a ^ b) & ~kFullMember) == 0 && ((a | b) & kFullMember);
}

Host& Port::host() const { return device.host; }

uint16_t Port::lid_with(uint8_t path_bits) const {
  return static_cast<uint16_t>(info.lid | (path_bits & ((1U << info.lmc) - 1)));
}

bool Port::has_gid(const Gid& gid) const {
  const uint64_t guid = get_be(gid, 8, 8);
  return get_be(gid, 0, 8) == info.prefix &&
         (guid == info.guid ||
          std::ranges::any_of(alias_guids, [guid](auto& alias) { return alias.second == guid; }));
}

std::optional<uint16_t> Port::pkey_index_for(uint16_t pkey) const {
  const auto found = std::ranges::find_if(info.pkeys, [pkey](uint16_t own) { return may_talk(pkey, own); });
  if (found == info.pkeys.end()) return std::nullopt;
  return static_cast<uint16_t>(found - info.pkeys.begin());
}

std::string Port::name() const { return fmt::format("{}:{}:{}", host().name, device.info.name, number); }

void Port::raise(ibv_event_type type) const { device.raise(type, number); }

void Device::raise(ibv_event_type type, unsigned port) const {
  for (const auto& listener : listeners) {
    if (const auto connection = listener.lock()) connection->send(Op::event, bytes_of(Event{type, port}));
  }
}

std::vector<Port*> Host::ports() const {
  std::vector<Port*> all;
  for (const Device* device : devices) all.insert(all.end(), device->ports.begin(), device->ports.end());
  return all;
}

Port& Host::main_port() const { return first_cabled(ports()); }

Fabric::Fabric(Topology nodes) : topology{std::move(nodes)}, by_node_(topology.size()), by_lid_(0x10000) {
  for (size_t node = 0; node < topology.size(); ++node) {
    if (!topology[node].is_switch) add_device(node);
  }
  find_islands();
}

// A description is commonly "HOST DEVICE" or "HOST HCA-1". Any other, such as a vendor's default that many
// adapters share, gives a host of its own named after the GUID.
void Fabric::add_device(size_t index) {
  const Node& node = topology[index];
  auto words = split(node.description, " ");
  const bool named = !words.empty() && words.size() <= 2 && std::ranges::all_of(words, is_plain_name);
  words.resize(2);
  if (!named || words[1].starts_with("HCA-") || words[1].size() >= sizeof(DeviceInfo::name)) words[1].clear();
  if (!named || (by_name_.contains(words[0]) && device_named(host(words[0]), words[1]))) {
    words[0] = fmt::format("host-{:016x}", node.guid);
  }
  Host*& owner = by_name_[words[0]];
  if (!owner) owner = &hosts.emplace_back(Host{words[0], static_cast<unsigned>(hosts.size() + 1)});
  for (int i = 0; words[1].empty() || device_named(*owner, words[1]); ++i)
    words[1] = fmt::format("mlx5_{}", i);

  DeviceInfo info{.handle = new_handle(),
                  .index = static_cast<uint32_t>(owner->devices.size()),
                  .guid = node.guid,
                  .ports = static_cast<uint8_t>(node.cables.size() - 1)};
  words[1].copy(info.name, sizeof info.name - 1);
  Device& device = devices.emplace_back(Device{*owner, index, info});
  owner->devices.push_back(by_node_[index] = &device);
  for (uint8_t number = 1; number <= info.ports; ++number) {
    Port& port =
        ports.emplace_back(Port{device, static_cast<uint32_t>(ports.size()), number, node.cables[number]});
    const LinkRate rate = port.cable.value_or(Cable{}).rate();
    port.info.guid = node.port_guid_base + number;
    port.info.state = port.cable ? IBV_PORT_INIT : IBV_PORT_DOWN;
    port.info.width = rate.width;
    port.info.speed = rate.speed->verbs;
    device.ports.push_back(&port);
  }
}

Host& Fabric::host(std::string_view name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) fail("there is no host '{}'; see acmlab hosts", printable(name));
  return *found->second;
}

std::vector<Port*> Fabric::find_ports(const std::string& target) {
  auto parts = split(target, ":");
  const Host& owner = host(parts.empty() ? target : parts[0]);
  if (parts.size() == 1) return owner.ports();
  if (parts.size() == 2 && isdigit(parts[1][0])) parts.insert(parts.begin() + 1, owner.devices[0]->info.name);
  if (const Device* device = device_named(owner, parts[1])) {
    if (parts.size() == 2) return device->ports;
    for (Port* port : device->ports) {
      if (parts.size() == 3 && parts[2] == std::to_string(port->number)) return {port};
    }
  }
  fail("there is no device or port '{}'; see acmlab hosts", printable(target));
}

Port& Fabric::find_port(const std::string& target) { return first_cabled(find_ports(target)); }

Port* Fabric::port_at(uint16_t lid) const {
  Port* port = by_lid_[lid];
  return port && port->active() && port->lid_with(static_cast<uint8_t>(lid)) == lid ? port : nullptr;
}

void Fabric::set_trunk(size_t node, unsigned number, bool plugged) {
  const Cable far = topology[node].cables[number].value_or(Cable{});
  for (const auto& end : {std::pair{node, number}, std::pair<size_t, unsigned>{far.node, far.port}}) {
    plugged ? void(unplugged_trunks_.erase(end)) : void(unplugged_trunks_.insert(end));
  }
  find_islands();
}

void Fabric::find_islands() {
  const size_t unseen = topology.size();
  islands_.assign(topology.size(), unseen);
  for (size_t first = 0; first < topology.size(); ++first) {
    for (std::vector<size_t> reached{first}; !reached.empty();) {
      const size_t node = reached.back();
      reached.pop_back();
      if (!topology[node].is_switch || islands_[node] != unseen) continue;
      islands_[node] = first;
      for (unsigned number = 0; number < topology[node].cables.size(); ++number) {
        const auto& cable = topology[node].cables[number];
        if (cable && !unplugged_trunks_.contains({node, number})) reached.push_back(cable->node);
      }
    }
  }
}

size_t Fabric::island_of(const Port& port) const { return islands_[port.cable.value_or(Cable{}).node]; }

void Fabric::set_state(Port& port, ibv_port_state state) {
  const bool was_active = std::exchange(port.info.state, static_cast<uint8_t>(state)) == IBV_PORT_ACTIVE;
  if (was_active != (state == IBV_PORT_ACTIVE))
    port.raise(was_active ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

Port* Fabric::apply(size_t origin, View mad) {
  constexpr size_t kHopCount = 7, kInitialPath = 128;
  Cable end{origin, 1};
  for (const uint8_t exit : mad.subspan(kInitialPath + 1, mad[kHopCount])) {
    const auto& cables = topology[end.node].cables;
    if (exit >= cables.size() || !cables[exit]) return nullptr;
    end = cables[exit].value();
  }
  if (!by_node_[end.node]) return nullptr;
  Port& port = *by_node_[end.node]->ports[end.port - 1];
  if (!port.plugged) return nullptr;
  const View data = mad.subspan(kSmpData, 64);
  if (mad_attribute(mad) == UMAD_SM_ATTR_PORT_INFO) return set_port_info(port, data) ? &port : nullptr;
  if (mad_attribute(mad) == UMAD_SM_ATTR_GUID_INFO) {
    set_guids(port, get_be16(mad, 22), data);
    return nullptr;
  }

  const auto before = port.info.pkeys;
  const size_t first = size_t{get_be16(mad, 22)} * 32;
  for (size_t i = 0; i < 32 && first + i < kPKeyTableSize; ++i)
    port.info.pkeys[first + i] = get_be16(data, i * 2);
  if (port.info.pkeys != before) port.raise(IBV_EVENT_PKEY_CHANGE);
  return nullptr;
}

bool Fabric::set_port_info(Port& port, View data) {
  PortInfo& now = port.info;
  const PortInfo before = now;
  now.prefix = get_be(data, 8, 8);
  now.lid = get_be16(data, 16);
  now.sm_lid = sm_lid = get_be16(data, 18);
  now.lmc = data[34] & 0x07;
  now.sm_sl = data[36] & 0x0F;
  now.subnet_timeout = data[51] & 0x1F;
  for (unsigned bits = 0; bits < 1U << now.lmc; ++bits)
    by_lid_[port.lid_with(static_cast<uint8_t>(bits))] = &port;

  const bool reregister = (data[51] & 0x80) != 0;
  if (now.prefix != before.prefix) port.raise(IBV_EVENT_GID_CHANGE);
  if (now.lid != before.lid || now.lmc != before.lmc) port.raise(IBV_EVENT_LID_CHANGE);
  if (now.sm_lid != before.sm_lid || now.sm_sl != before.sm_sl) port.raise(IBV_EVENT_SM_CHANGE);
  if (reregister) port.raise(IBV_EVENT_CLIENT_REREGISTER);
  // A link that is told to go down trains again at once.
  const auto state = static_cast<ibv_port_state>(data[32] & 0x0F);
  if (state != IBV_PORT_NOP) set_state(port, std::max(state, IBV_PORT_INIT));
  return reregister;
}

}  // namespace lab
