#include "fabric/device.h"

#include <endian.h>
#include <fcntl.h>

#include <array>

#include "base/fd.h"
#include "base/number.h"

namespace acmd {
namespace {

PortState state_of(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_INIT: return PortState::initializing;
    case IBV_PORT_ARMED: return PortState::armed;
    case IBV_PORT_ACTIVE:
    case IBV_PORT_ACTIVE_DEFER: return PortState::active;
    default: return PortState::down;
  }
}

// Speeds above 100 Gb/s a lane are in a field that older headers lack.
unsigned speed_code_of(const auto& attributes) {
  if constexpr (requires { attributes.active_speed_ex; }) {
    if (attributes.active_speed_ex != 0) return attributes.active_speed_ex;
  }
  return attributes.active_speed;
}

bool is_infiniband(const ibv_device& device, const ibv_port_attr& attributes) {
  if (attributes.link_layer == IBV_LINK_LAYER_UNSPECIFIED) return device.transport_type == IBV_TRANSPORT_IB;
  return attributes.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

// Empty where it cannot be read.
std::string sysfs_line(const std::string& path) {
  const Fd file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, IBV_SYSFS_NAME_MAX + 1> text{};
  if (!file || read(file.get(), text.data(), text.size() - 1) < 0) return {};
  return {text.data(), std::strcspn(text.data(), "\n")};
}

}  // namespace

std::string current_name(ibv_device* device) {
  std::string name = sysfs_line(fmt::format("{}/ibdev", device->dev_path));
  return name.empty() ? ibv_get_device_name(device) : name;
}

Rate link_rate(const ibv_port_attr& attributes, const std::string& port_folder) {
  constexpr unsigned kNdr = 128;
  constexpr unsigned kXdr = 256;
  // To a libibverbs without active_speed_ex, the kernel's copy_port_attr_to_resp() shows faster lanes as NDR.
  // Its sysfs file has the truth, as in "800 Gb/sec (4X XDR)".
  const unsigned speed = speed_code_of(attributes);
  const bool xdr = speed == kNdr && sysfs_line(port_folder + "/rate").ends_with("XDR)");
  return Rate::of_link(attributes.active_width, xdr ? kXdr : speed);
}

Result<DeviceList> DeviceList::get() {
  DeviceList list;
  int count = 0;
  list.list_.reset(ibv_get_device_list(&count));
  // ENOSYS is a kernel that has not loaded its RDMA modules.
  if (!list.list_ && errno != ENOSYS) return fail_errno("cannot list the RDMA devices");
  list.size_ = list.list_ ? static_cast<size_t>(count) : 0;
  return list;
}

Result<Device> Device::open(ibv_device* device) {
  Device opened;
  opened.name_ = current_name(device);
  const std::string shown = printable(opened.name_);
  opened.context_.reset(ibv_open_device(device));
  if (!opened.context_) {
    const bool denied = errno == EACCES || errno == EPERM;
    return fail_errno("cannot open {}{}", shown, denied ? " (see the permissions in /dev/infiniband)" : "");
  }
  if (const int error = ibv_query_device(opened.context(), &opened.attributes_)) {
    return fail("cannot query {}: {}", shown, std::strerror(error));
  }
  return opened;
}

Result<PortInfo> Device::read_port(uint8_t number) const {
  PortInfo port{.id = {name_, number},
                .device_guid = {be64toh(attributes_.node_guid)},
                .device_ports = attributes_.phys_port_cnt};
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(context(), number, &attributes)) {
    return fail("cannot query {}: {}", port.id, std::strerror(error));
  }
  port.infiniband = is_infiniband(*context()->device, attributes);
  port.state = state_of(attributes.state);
  port.mtu = {static_cast<uint8_t>(attributes.active_mtu)};
  port.rate = link_rate(
      attributes, fmt::format("/sys/class/infiniband/{}/ports/{}", current_name(context()->device), number));
  if (!port.infiniband) return port;

  // Some adapters show the permissive LID until a subnet manager gives them one.
  port.lid = Lid{attributes.lid}.is_unicast() ? Lid{attributes.lid} : Lid{};
  port.lmc = attributes.lmc;
  port.sm_lid = {attributes.sm_lid};
  port.sm_sl = attributes.sm_sl;
  port.subnet_timeout = {attributes.subnet_timeout};
  port.grh_required = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  return read_tables(attributes, port).map([&] { return port; });
}

SmState Device::read_sm(uint8_t port) const {
  ibv_port_attr attributes{};
  if (ibv_query_port(context(), port, &attributes) != 0) return {};
  return {Lid{attributes.sm_lid}, (attributes.port_cap_flags & IBV_PORT_SM) != 0};
}

Result<> Device::read_tables(const ibv_port_attr& attributes, PortInfo& port) const {
  for (int index = 0; index < attributes.gid_tbl_len; ++index) {
    ibv_gid raw{};
    if (ibv_query_gid(context(), port.id.number, index, &raw) != 0) {
      if (index == 0) return fail_errno("cannot read the GID of {}", port.id);
      continue;
    }
    const Gid gid = Gid::load(raw.raw);
    if (index == 0) {
      port.gid = gid;
    } else if (gid.guid) {
      port.alias_gids.push_back(gid);
    }
  }
  const std::string name_now = current_name(context()->device);
  for (int index = 0; index < attributes.pkey_tbl_len; ++index) {
    const auto pkey = read_pkey(name_now, port.id.number, index);
    if (!pkey) return tl::unexpected(pkey.error());
    port.pkeys.push_back(*pkey);
  }
  while (!port.pkeys.empty() && !port.pkeys.back()) port.pkeys.pop_back();
  return {};
}

Result<PKey> Device::read_pkey(uint8_t port, int index) const {
  return read_pkey(current_name(context()->device), port, index);
}

Result<PKey> Device::read_pkey(const std::string& name_now, uint8_t port, int index) const {
  if (name_now == ibv_get_device_name(context()->device)) {
    __be16 raw = 0;
    if (ibv_query_pkey(context(), port, index, &raw) == 0) return PKey{be16toh(raw)};
  } else {
    // libibverbs would look in sysfs under the old name.
    const std::string text =
        sysfs_line(fmt::format("/sys/class/infiniband/{}/ports/{}/pkeys/{}", name_now, port, index));
    if (const auto value = parse_number<uint16_t>(text)) return PKey{*value};
  }
  return fail_errno("cannot read the P_Keys of {}", PortId{name_, port});
}

Result<std::vector<PortInfo>> Device::read_ports() const {
  std::vector<PortInfo> ports;
  for (unsigned number = 1; number <= attributes_.phys_port_cnt; ++number) {
    auto port = read_port(static_cast<uint8_t>(number));
    if (!port) return tl::unexpected(port.error());
    ports.push_back(std::move(*port));
  }
  return ports;
}

}  // namespace acmd
