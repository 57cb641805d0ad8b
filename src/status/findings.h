// What is wrong with a host, and how to mend it: for status, doctor, and the explanation of a failure.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/counters.h"
#include "config/diagnostic.h"
#include "config/options.h"
#include "ib/adapter_fault.h"
#include "status/views.h"

namespace acmd {

// What a finding is about. JSON and metrics publish the names.
enum class Check : uint8_t {
  files,
  options,
  daemon,
  sockets,
  ports,
  addresses,
  pkeys,
  sa,
  group,
  qos,
  kernel,
  names,
  map,
  probes,
  arp
};
constexpr auto names(Check) {
  return std::to_array<std::string_view>({"files", "options", "daemon", "sockets", "ports", "addresses",
                                          "pkeys", "sa", "group", "qos", "kernel", "names", "map", "probes",
                                          "arp"});
}

// An error keeps something from being resolved. A warning may, or slows it down.
enum class FindingSeverity : uint8_t { error, warning, note };
constexpr auto names(FindingSeverity) {
  return std::to_array<std::string_view>({"error", "warning", "note"});
}

struct Finding {
  FindingSeverity severity = FindingSeverity::error;
  Check check = Check::ports;
  std::string problem;
  std::string cure;
  // What it concerns, where that is one port, partition or address.
  std::optional<PortId> port;
  PKey partition;
  Address address;
};

// All that a resolver shows of its host, at one moment.
struct HostView {
  const PortView* port(const PortId& id) const;
  const EndpointView* endpoint(unsigned number) const;

  std::vector<PortView> ports;
  std::vector<EndpointView> endpoints;
  std::vector<IdleAddress> idle_addresses;
  std::vector<AddressConflict> conflicts;
  std::vector<AdapterFault> faults;  // Not the resolver's knowledge: its owner adds them.
};

// What follows from the ports and the address file alone.
std::vector<Finding> diagnose_setup(const HostView& host);
// That, and what only a running daemon knows.
std::vector<Finding> diagnose(const HostView& host);

// What the recent answers show.
std::vector<Finding> diagnose_traffic(const HostView& host, const ResolveStats& stats,
                                      const ResolveOptions& options, TimePoint now);

Finding finding_of(const Diagnostic& diagnostic);
// The bound of the alert AcmdSaSlow too.
inline constexpr Duration kSlowSa = 300ms;
// One finding, for the port with the highest latency. Empty where none is slow.
std::optional<Finding> slow_sa_finding(std::span<const std::pair<PortInfo, Duration>> latencies);
inline constexpr const char* kSlowSaCure =
    "If all hosts see that, the subnet manager is overloaded: see its log, find who asks with 'acmctl "
    "clients', "
    "and publish the fabric map. If only this host does, run 'ibqueryerrors'.";
// One finding, however many ports show it.
Finding silent_sa_finding(std::span<const PortInfo> ports);
inline constexpr const char* kSilentSaCure =
    "Check with sminfo that one is running, and start it if not. Until then only cached paths are served.";
// Likewise, of those among the ports that have a link and are not active.
std::optional<Finding> unmanaged_ports_finding(std::span<const PortInfo> ports);
// Empty where the port can carry such a group.
std::optional<Finding> unfit_group_finding(const PortInfo& port, Rate min_rate, Mtu min_mtu);

}  // namespace acmd
