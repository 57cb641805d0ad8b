// The ports and the addresses on them, as they are now.
#include <absl/strings/str_join.h>
#include <sys/utsname.h>

#include <set>

#include "apps/acmctl/checkup.h"
#include "apps/acmctl/output.h"
#include "arp/kernel/neighbour_table.h"
#include "fabric/adapters.h"
#include "fabric/host_ip_stack.h"
#include "setup/endpoint_plan.h"

namespace acmd {
namespace {

// The endpoints that have addresses, as a daemon would lay them out that started now.
HostView planned_host(const Configuration& configuration, const std::vector<PortInfo>& ports,
                      std::span<const InterfaceAddress> addresses) {
  utsname system{};
  ::uname(&system);
  HostView host;
  std::vector<PortSlot> slots;
  for (const PortInfo& port : ports) {
    host.ports.push_back({port});
    slots.push_back({port});
  }
  EndpointPlan plan = plan_endpoints(
      {configuration.options.resolve, configuration.addresses, system.nodename}, slots, addresses);
  for (EndpointPlan::Planned& planned : plan.endpoints) {
    if (!planned.addresses.empty())
      host.endpoints.push_back({.id = planned.id, .addresses = std::move(planned.addresses)});
  }
  host.idle_addresses = std::move(plan.idle);
  return host;
}

void describe_host(Checkup& checkup, const HostView& host, const ResolveOptions& options) {
  std::set<std::string> partitions;
  size_t addresses = 0;
  for (const EndpointView& endpoint : host.endpoints) {
    partitions.insert(endpoint.id.partition.to_string());
    addresses += endpoint.addresses.size();
  }
  if (!host.endpoints.empty()) {
    checkup.seen[Check::addresses] =
        fmt::format("{} on {}", count_of(addresses, "address"), count_of(host.endpoints.size(), "endpoint"));
  }
  for (const PortView& view : host.ports) {
    const PortInfo& port = view.info;
    if (!port.active()) continue;
    checkup.add_seen(Check::ports,
                     fmt::format("{} is active at {}, with LID {}", port.id, port.rate, port.lid));
    if (std::ranges::none_of(host.endpoints, [&](const EndpointView& e) { return e.id.port == port.id; }))
      continue;
    checkup.seen[Check::pkeys] = fmt::format("the ports are in {}", absl::StrJoin(partitions, ", "));
    checkup.seen[Check::group] = fmt::format("min_rate {}, min_mtu {}", options.min_rate, options.min_mtu);
    if (auto unfit = unfit_group_finding(port, options.min_rate, options.min_mtu)) {
      checkup.findings.push_back(std::move(*unfit));
    }
  }
}

}  // namespace

std::optional<HostView> check_fabric(Checkup& checkup, const Configuration& configuration) {
  const auto survey = survey_ports();
  if (!survey) {
    checkup.findings.push_back({FindingSeverity::error, Check::ports, survey.error(),
                                "Load ib_uverbs, and check who may open /dev/infiniband/uverbs*."});
    return std::nullopt;
  }
  const auto addresses = list_interface_addresses().value_or(std::vector<InterfaceAddress>{});
  HostView host = planned_host(configuration, survey->ports, addresses);
  host.faults = survey->faults;
  for (Finding& finding : diagnose_setup(host)) checkup.findings.push_back(std::move(finding));
  describe_host(checkup, host, configuration.options.resolve);
  check_arp(checkup, host, addresses);
  for (Finding& finding : arp::small_table_findings(addresses))
    checkup.findings.push_back(std::move(finding));
  check_hosts_file(checkup, host, configuration.options);
  check_sa(checkup, host, configuration.options.resolve);
  return host;
}

}  // namespace acmd
