// Whether a rail can answer ARP for another rail's address.
#include <absl/strings/str_join.h>

#include <fstream>
#include <set>

#include "apps/acmctl/checkup.h"
#include "fabric/adapters.h"
#include "fabric/host_ip_stack.h"

namespace acmd {
namespace {

// The kernel takes the larger of the interface's value and the one for all.
int arp_setting(const std::string& interface, std::string_view name) {
  int largest = 0;
  for (const std::string& scope : {std::string{"all"}, interface}) {
    int value = 0;
    std::ifstream{fmt::format("/proc/sys/net/ipv4/conf/{}/{}", scope, name)} >> value;
    largest = std::max(largest, value);
  }
  return largest;
}

bool answers_for_others(const std::string& interface) {
  const int ignore = arp_setting(interface, "arp_ignore");
  return ignore != 1 && ignore != 2 && ignore != 8 && arp_setting(interface, "arp_filter") == 0;
}

const PortInfo* active_port_of(const HostView& host, const InterfaceAddress& address) {
  for (const PortView& port : host.ports) {
    if (port.info.active() && port.info.gid.guid == address.gid.guid) return &port.info;
  }
  return nullptr;
}

}  // namespace

void check_arp(Checkup& checkup, const HostView& host, std::span<const InterfaceAddress> addresses) {
  std::map<std::string, std::pair<const PortInfo*, PKey>> interfaces;
  for (const InterfaceAddress& address : addresses) {
    const PortInfo* const port = active_port_of(host, address);
    if (port != nullptr && address.address.type() == Address::Type::ipv4) {
      interfaces[address.interface] = {port, address.pkey.full()};
    }
  }
  std::set<std::string> careless;
  for (const auto& [name, place] : interfaces) {
    // Ports with the same prefix and SM are taken to be on one fabric, where they hear the same broadcasts.
    const auto hears_the_same = [&ours = place](const auto& other) {
      const auto& [port, pkey] = other.second;
      return port != ours.first && pkey == ours.second && port->gid.prefix == ours.first->gid.prefix &&
             port->sm_lid == ours.first->sm_lid;
    };
    if (std::ranges::any_of(interfaces, hears_the_same) && answers_for_others(name))
      careless.insert(printable(name));
  }
  if (careless.empty()) return;
  checkup.findings.push_back(
      {FindingSeverity::warning, Check::addresses,
       fmt::format(
           "ARP for another rail's address can be answered by {}, which sends peers to the wrong rail",
           absl::StrJoin(careless, ", ")),
       "Set net.ipv4.conf.all.arp_ignore=1 and net.ipv4.conf.all.arp_announce=2 with sysctl."});
}

std::vector<Finding> arp_findings() {
  HostView host;
  for (const PortInfo& port : list_ports().value_or(std::vector<PortInfo>{})) host.ports.push_back({port});
  Checkup checkup;
  check_arp(checkup, host, list_interface_addresses().value_or(std::vector<InterfaceAddress>{}));
  return checkup.findings;
}

}  // namespace acmd
