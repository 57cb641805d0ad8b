#include "config/default_names.h"

#include <algorithm>

namespace acmd {

std::vector<AddressEntry> default_addresses(std::string_view host_name, std::span<const PortInfo> ports) {
  const std::string_view short_name = host_name.substr(0, host_name.find('.'));
  if (short_name.empty()) return {};

  auto main_port = std::ranges::find_if(ports, &PortInfo::active);
  if (main_port == ports.end()) main_port = std::ranges::find_if(ports, &PortInfo::infiniband);

  std::vector<AddressEntry> entries;
  for (auto port = ports.begin(); port != ports.end(); ++port) {
    const auto add = [&](std::string_view name) {
      if (const auto address = Address::from_name(name)) entries.push_back({*address, port->id});
    };
    if (port == main_port) add(short_name);
    if (port->infiniband) add(fmt::format("{}-{}", short_name, port - ports.begin() + 1));
  }
  return entries;
}

}  // namespace acmd
