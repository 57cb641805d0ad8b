#include "setup/endpoint_plan.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <utility>

#include "config/default_names.h"

namespace acmd {
namespace {

class Planner {
 public:
  explicit Planner(std::span<const PortSlot> ports) : ports_(ports) {
    for (const PortSlot& slot : ports) {
      if (!slot.present || !slot.info.active()) continue;
      for (const PKey pkey : slot.info.pkeys) {
        if (pkey && find({slot.info.id, pkey.full()}) == nullptr)
          plan_.endpoints.push_back({{slot.info.id, pkey.full()}});
      }
    }
  }

  void place(const AddressEntry& entry, LocalOrigin origin) {
    const auto idle = [&](IdleAddress::Reason reason, const std::string& cause) {
      const std::string place = entry.place.empty() ? "" : entry.place + ": ";
      plan_.idle.push_back({entry.address, entry.place, reason,
                            fmt::format("{}{} is not served, as {}", place, entry.address, cause),
                            entry.port});
    };
    const auto present = [&](auto&& matches) {
      return std::ranges::find_if(
          ports_, [&](const PortSlot& slot) { return slot.present && matches(slot.info.id); });
    };
    const auto on_device = [&](const PortId& id) {
      return absl::EqualsIgnoreCase(id.device, entry.port.device);
    };
    const auto slot =
        present([&](const PortId& id) { return on_device(id) && id.number == entry.port.number; });
    if (slot == ports_.end()) {
      const std::string device = printable(entry.port.device);
      if (present(on_device) == ports_.end()) {
        return idle(IdleAddress::Reason::no_device, fmt::format("there is no device {}", device));
      }
      return idle(IdleAddress::Reason::no_port, fmt::format("{} has no port {}", device, entry.port.number));
    }

    const PortInfo& port = slot->info;
    if (!port.infiniband)
      return idle(IdleAddress::Reason::not_infiniband, fmt::format("{} is an Ethernet port", port.id));
    if (!port.active()) {
      if (origin != LocalOrigin::address_file) return;
      idle(IdleAddress::Reason::port_down, fmt::format("{} is not active", port.id));
      plan_.idle.back().port = port.id;
      return;
    }
    const auto first = std::ranges::find_if(port.pkeys, [](PKey pkey) { return static_cast<bool>(pkey); });
    const PKey pkey = entry.pkey.value_or(first == port.pkeys.end() ? kDefaultPKey : *first);
    if (!add({port.id, pkey.full()}, {entry.address, origin})) {
      return idle(IdleAddress::Reason::no_pkey, fmt::format("{} does not have P_Key {}", port.id, pkey));
    }
    if (!entry.pkey && !pkey.same_partition(kDefaultPKey)) {
      std::string remark =
          fmt::format("{}: the P_Key 'default' is {}, the first in its table, and not 0xffff", port.id, pkey);
      if (std::ranges::count(plan_.remarks, remark) == 0) plan_.remarks.push_back(std::move(remark));
    }
  }

  void place(const InterfaceAddress& address) {
    const auto same_guid = [&](Gid gid) { return gid.guid == address.gid.guid; };
    for (const PortSlot& slot : ports_) {
      if (!same_guid(slot.info.gid) && std::ranges::none_of(slot.info.alias_gids, same_guid)) continue;
      const PortId& port = slot.info.id;
      const bool added = add({port, address.pkey.full()},
                             {address.address, LocalOrigin::interface, address.interface_index});

      if (added || !slot.present || is_link_local(address.address)) continue;
      if (!idle_interfaces_.insert(address.interface_index).second) continue;
      const bool active = slot.info.active();
      const std::string cause =
          active ? fmt::format("does not have P_Key {}", address.pkey.full()) : "is not active";
      plan_.idle.push_back({address.address,
                            {},
                            active ? IdleAddress::Reason::no_pkey : IdleAddress::Reason::port_down,
                            fmt::format("{} on {} is not served, as {} {}", address.address,
                                        printable(address.interface), port, cause),
                            active ? PortId{} : port});
    }
  }

  EndpointPlan take() { return std::move(plan_); }

 private:
  EndpointPlan::Planned* find(const EndpointId& id) {
    const auto found = std::ranges::find(plan_.endpoints, id, &EndpointPlan::Planned::id);
    return found == plan_.endpoints.end() ? nullptr : &*found;
  }

  bool add(const EndpointId& id, const LocalAddress& local) {
    EndpointPlan::Planned* const endpoint = find(id);
    if (endpoint == nullptr) return false;
    if (placed_.emplace(endpoint, local.address).second) {
      endpoint->addresses.push_back(local);
    } else if (local.interface_index != 0) {
      std::ranges::find(endpoint->addresses, local.address, &LocalAddress::address)->interface_index =
          local.interface_index;
    }
    return true;
  }

  std::span<const PortSlot> ports_;
  EndpointPlan plan_;
  absl::flat_hash_set<std::pair<const EndpointPlan::Planned*, Address>> placed_;
  absl::flat_hash_set<int> idle_interfaces_;
};

}  // namespace

bool is_link_local(const Address& address) {
  return address.type() == Address::Type::ipv6 && address.bytes()[0] == 0xFE &&
         (address.bytes()[1] & 0xC0) == 0x80;
}

EndpointPlan plan_endpoints(const ResolverConfig& config, std::span<const PortSlot> ports,
                            std::span<const InterfaceAddress> interface_addresses) {
  Planner planner{ports};
  if (config.addresses) {
    for (const AddressEntry& entry : *config.addresses) planner.place(entry, LocalOrigin::address_file);
  } else {
    // The host's own name follows to a live rail, where there is one.
    const bool any_up = std::ranges::any_of(
        ports, [](const PortSlot& slot) { return slot.present && slot.up && slot.info.active(); });
    std::vector<PortInfo> infos;
    for (const PortSlot& slot : ports) {
      infos.push_back(slot.info);
      if (!slot.present || (any_up && !slot.up)) infos.back().state = PortState::down;
    }
    for (const AddressEntry& entry : default_addresses(config.host_name, infos)) {
      planner.place(entry, LocalOrigin::host_name);
    }
  }
  for (const InterfaceAddress& address : interface_addresses) planner.place(address);
  return planner.take();
}

}  // namespace acmd
