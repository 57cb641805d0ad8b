#include "status/findings.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "protocol/spelling.h"

namespace acmd {
namespace {

using Findings = std::vector<Finding>;

bool has_addresses(const EndpointView& endpoint) { return !endpoint.addresses.empty(); }

std::string infiniband_ports(const HostView& host) {
  std::vector<std::string> ports;
  for (const PortView& port : host.ports) {
    if (port.info.infiniband) ports.push_back(port.info.id.to_string());
  }
  return absl::StrJoin(ports, ", ");
}

// "port mlx5_0/1", or "ports mlx5_0/1, mlx5_1/1".
std::string list_of(std::span<const PortInfo> ports) {
  const auto add_name = [](std::string* text, const PortInfo& port) { *text += port.id.to_string(); };
  return (ports.size() == 1 ? "port " : "ports ") + absl::StrJoin(ports, ", ", add_name);
}

std::optional<PortId> only_one_of(std::span<const PortInfo> ports) {
  return ports.size() == 1 ? std::optional{ports.front().id} : std::nullopt;
}

std::vector<PortInfo> ports_where(const HostView& host, auto&& wanted) {
  std::vector<PortInfo> ports;
  for (const PortView& port : host.ports) {
    if (wanted(port)) ports.push_back(port.info);
  }
  return ports;
}

void check_ports(const HostView& host, Findings& findings) {
  for (const AdapterFault& fault : host.faults) {
    findings.push_back({FindingSeverity::error, Check::ports, fault.problem,
                        fault.broken
                            ? "See dmesg. Reset the adapter or reload its driver, or else reboot."
                            : "Load ib_uverbs and ib_umad, and check who may open /dev/infiniband/*."});
  }
  if (infiniband_ports(host).empty() && host.faults.empty()) {
    findings.push_back(
        {FindingSeverity::error, Check::ports,
         host.ports.empty() ? "this host has no RDMA adapter" : "all of this host's RDMA ports are Ethernet",
         "See what ibv_devinfo lists. Load the adapter's driver and ib_uverbs, and set its ports to "
         "InfiniBand."});
  }
  const bool any_active = std::ranges::any_of(host.ports, [](const PortView& p) { return p.info.active(); });
  for (const PortView& port : host.ports) {
    const PortInfo& info = port.info;
    if (!info.infiniband || info.state != PortState::down) continue;
    Finding finding{FindingSeverity::error, Check::ports, fmt::format("port {} is down", info.id),
                    "If it should be up, check its cable and the port of the switch.", info.id};
    // Many hosts have a second port with no cable. It matters if it has been up, or has an address.
    const auto named = std::ranges::find_if(host.idle_addresses, [&](const IdleAddress& idle) {
      return idle.reason == IdleAddress::Reason::port_down && idle.port == info.id;
    });
    const bool was_up =
        std::ranges::any_of(host.endpoints, [&](const EndpointView& e) { return e.id.port == info.id; });
    if (named != host.idle_addresses.end()) {
      finding.address = named->address;
    } else if (any_active && !was_up) {
      finding.severity = FindingSeverity::note;
    }
    findings.push_back(std::move(finding));
  }
  if (auto unmanaged = unmanaged_ports_finding(ports_where(host, [](const PortView&) { return true; }))) {
    findings.push_back(std::move(*unmanaged));
  }
}

void check_flapping(const HostView& host, Findings& findings) {
  for (const PortView& port : host.ports) {
    if (!port.flapping) continue;
    findings.push_back(
        {FindingSeverity::warning, Check::ports,
         fmt::format("port {} has gone down three times in ten minutes", port.info.id),
         "Reseat or change its cable. 'acmctl history' has the times, and perfquery the link's errors.",
         port.info.id});
  }
}

// Where the slower ones are the most, it is the faster ones that are of another kind.
void check_rates(const HostView& host, Findings& findings) {
  const auto ports =
      ports_where(host, [](const PortView& port) { return port.info.active() && port.info.rate.known(); });
  const auto mbps = [](const PortInfo& port) { return port.rate.mbps(); };
  if (ports.empty()) return;
  const PortInfo& fastest = *std::ranges::max_element(ports, {}, mbps);
  for (const PortInfo& port : ports) {
    if (mbps(port) == mbps(fastest) ||
        std::ranges::count(ports, mbps(port), mbps) > std::ranges::count(ports, mbps(fastest), mbps)) {
      continue;
    }
    findings.push_back(
        {FindingSeverity::warning, Check::ports,
         fmt::format("port {} runs at {}, but {} at {}", port.id, port.rate, fastest.id, fastest.rate),
         "If they should be alike, reseat or change its cable: ibportstate shows the width and speed "
         "that the link came up with.",
         port.id});
  }
}

void check_addresses(const HostView& host, Findings& findings) {
  for (const IdleAddress& idle : host.idle_addresses) {
    if (idle.reason == IdleAddress::Reason::port_down ||
        std::ranges::count(host.faults, idle.port.device, &AdapterFault::device) != 0)
      continue;
    Finding finding{.check = Check::addresses, .problem = idle.message, .address = idle.address};
    if (idle.reason == IdleAddress::Reason::no_pkey && idle.place.empty()) {
      finding.check = Check::pkeys;
      finding.cure = "Add the port to that partition at the subnet manager, or remove the interface.";
    } else if (idle.reason == IdleAddress::Reason::no_pkey) {
      finding.check = Check::pkeys;
      finding.cure =
          "Correct the P_Key on that line, or add the port to that partition at the subnet manager.";
    } else if (const std::string ports = infiniband_ports(host); !ports.empty()) {
      finding.cure = fmt::format("Correct the device and port on that line. This host has {}.", ports);
    } else {
      finding.cure = "Remove that line, or bring the adapter up.";
    }
    findings.push_back(std::move(finding));
  }
}

void check_memberships(const HostView& host, Findings& findings) {
  for (const EndpointView& endpoint : host.endpoints) {
    const PortView* const port = host.port(endpoint.id.port);
    if (port == nullptr || std::ranges::count(port->info.pkeys, endpoint.id.partition) != 0) continue;
    if (!port->info.pkey_index(endpoint.id.partition)) continue;
    findings.push_back(
        {.severity = FindingSeverity::note,
         .check = Check::pkeys,
         .problem = fmt::format("port {} is a limited member of partition {}", endpoint.id.port,
                                endpoint.id.partition),
         .cure =
             "It reaches only full members. If that is not meant, change the subnet manager's partitions.",
         .port = endpoint.id.port,
         .partition = endpoint.id.partition});
  }
}

void check_probes(const HostView& host, Findings& findings) {
  constexpr uint64_t kTelling = 4;
  for (const PortView& port : host.ports) {
    if (port.ignored_probes < kTelling || port.ignored_probes <= port.probes[ProbeResult::answered]) continue;
    findings.push_back(
        {FindingSeverity::warning, Check::probes,
         fmt::format("most destinations do not answer the probes of port {}, so the SA is asked for their "
                     "paths each time",
                     port.info.id),
         "Linux hosts answer by themselves. Switches, routers and ConnectX-3 virtual functions do not. "
         "Otherwise, see whether a firewall for management datagrams drops vendor class 0x3A.",
         port.info.id});
  }
}

void check_sa(const HostView& host, Findings& findings) {
  const auto unanswered = ports_where(host, [](const PortView& port) {
    return port.info.active() && port.error.empty() && port.sa_health == SaHealth::silent;
  });
  if (!unanswered.empty()) findings.push_back(silent_sa_finding(unanswered));
  for (const PortView& port : host.ports) {
    const PortId& id = port.info.id;
    if (!port.info.active()) continue;
    if (!port.error.empty()) {
      findings.push_back({FindingSeverity::error, Check::sa,
                          fmt::format("the SA cannot be reached through port {}: {}", id, port.error),
                          "Load ib_umad, and let the daemon's user open /dev/infiniband/umad*.", id});

    } else if (port.sa_health == SaHealth::busy) {
      findings.push_back({FindingSeverity::warning, Check::sa,
                          fmt::format("the SA says that it is busy, on port {}", id),
                          "If that lasts, look at the subnet manager's load and log.", id});
    }
    if (port.subscription == Subscription::refused) {
      findings.push_back({FindingSeverity::warning, Check::sa,
                          fmt::format("the SA refused the subscription to traps, on port {}", id),
                          "Look at the subnet manager's log, or turn sa_traps off.", id});
    } else if (port.subscription == Subscription::unavailable) {
      findings.push_back({FindingSeverity::warning, Check::sa,
                          fmt::format("another program takes the SA's traps on port {}", id),
                          "Only one can have them: stop that program, or turn sa_traps off.", id});
    }
  }
}

void check_endpoint(const EndpointView& endpoint, const PortInfo& port, Findings& findings) {
  if (!endpoint.error.empty()) {
    findings.push_back({FindingSeverity::error, Check::group,
                        fmt::format("{} cannot talk to other hosts: {}", endpoint.id, endpoint.error),
                        "The daemon needs /dev/infiniband/uverbs*, CAP_NET_RAW and enough locked memory.",
                        port.id});
    return;
  }
  if (endpoint.groups.empty() || endpoint.groups.front().mlid) return;
  const PeerGroupView& group = endpoint.groups.front();
  if (auto unfit = unfit_group_finding(port, group.rate, group.mtu)) {
    // All of a port's endpoints have this fault.
    if (findings.empty() || findings.back().problem != unfit->problem) findings.push_back(std::move(*unfit));
  } else if (group.refusal) {
    findings.push_back(
        {FindingSeverity::error, Check::group,
         fmt::format("the SA refuses to let {} join the group of min_rate {} and min_mtu {}: {}", endpoint.id,
                     group.rate, group.mtu, describe(*group.refusal)),
         "Lower min_rate or min_mtu on all hosts to what the slowest link carries. The subnet manager's log "
         "says why it refused.",
         port.id});
  }
}

void check_conflicts(const HostView& host, Findings& findings) {
  for (const AddressConflict& conflict : host.conflicts) {
    const std::string first = conflict.ours ? "this host" : fmt::format("the port {}", conflict.first);
    findings.push_back(
        {.severity = conflict.ours ? FindingSeverity::error : FindingSeverity::warning,
         .check = Check::names,
         .problem = fmt::format("duplicate address: both {} and the port {} claim '{}'", first,
                                conflict.second, spell(conflict.address)),
         .cure = "Correct the address file or the host name on one of them, and run 'acmctl reload' there. "
                 "Then 'acmctl cache flush' with that address ends this report.",
         .address = conflict.address});
  }
}

}  // namespace

const PortView* HostView::port(const PortId& id) const {
  const auto found = std::ranges::find_if(ports, [&](const PortView& port) { return port.info.id == id; });
  return found == ports.end() ? nullptr : &*found;
}

const EndpointView* HostView::endpoint(unsigned number) const {
  const auto found = std::ranges::find(endpoints, number, &EndpointView::number);
  return found == endpoints.end() ? nullptr : &*found;
}

std::vector<Finding> diagnose_setup(const HostView& host) {
  Findings findings;
  check_ports(host, findings);
  check_rates(host, findings);
  check_flapping(host, findings);
  check_addresses(host, findings);
  check_memberships(host, findings);
  if (std::ranges::none_of(host.endpoints, has_addresses) &&
      std::ranges::count(findings, FindingSeverity::error, &Finding::severity) == 0) {
    findings.push_back(
        {FindingSeverity::error, Check::addresses, "no port has an address",
         "Add a line to the address file, or remove the file to name the ports after the host."});
  }
  return findings;
}

std::vector<Finding> diagnose(const HostView& host) {
  Findings findings = diagnose_setup(host);
  check_sa(host, findings);
  check_probes(host, findings);
  for (const EndpointView& endpoint : host.endpoints) {
    const PortView* const port = host.port(endpoint.id.port);
    if (port != nullptr && port->info.active()) check_endpoint(endpoint, port->info, findings);
  }
  check_conflicts(host, findings);
  return findings;
}

std::vector<Finding> diagnose_traffic(const HostView& host, const ResolveStats& stats,
                                      const ResolveOptions& options, TimePoint now) {
  // Fewer answers may all have met one sweep of the SM.
  constexpr size_t kTellingAnswers = 8;
  constexpr Duration kRecent = 5min;
  Findings findings;
  std::vector<std::pair<PortInfo, Duration>> latencies;
  bool qos = false;
  for (const PortView& port : host.ports) {
    if (const auto median = port.sa_stats.recent.median_since(now - kRecent, kTellingAnswers))
      latencies.emplace_back(port.info, *median);
    qos = qos || (port.sa_features && port.sa_features->qos);
  }
  if (auto slow = slow_sa_finding(latencies)) findings.push_back(std::move(*slow));
  if (qos && !options.qos_service_ids && stats.service_ids.defeats_cache(now)) {
    findings.push_back(
        {FindingSeverity::warning, Check::qos,
         "QoS is on, so each service ID costs an SA query of its own, though many get the same path",
         fmt::format(
             "List the service IDs of the SM's QoS policy in the option qos_service_ids{}. Or publish "
             "the fabric map.",
             stats.service_ids.policy_seen() ? "" : ", or write 'qos_service_ids none' if it has none")});
  }
  return findings;
}

std::optional<Finding> slow_sa_finding(std::span<const std::pair<PortInfo, Duration>> latencies) {
  const auto slowest = std::ranges::max_element(latencies, {}, &std::pair<PortInfo, Duration>::second);
  if (slowest == latencies.end() || slowest->second <= kSlowSa) return std::nullopt;
  const auto& [port, latency] = *slowest;
  return Finding{FindingSeverity::warning, Check::sa,
                 fmt::format("the SA at LID {} is slow: its answers take {}, on port {}", port.sm_lid,
                             human(latency), port.id),
                 kSlowSaCure, port.id};
}

Finding finding_of(const Diagnostic& diagnostic) {
  const FindingSeverity severity = diagnostic.severity == Severity::error     ? FindingSeverity::error
                                   : diagnostic.severity == Severity::warning ? FindingSeverity::warning
                                                                              : FindingSeverity::note;
  return {severity, Check::files, diagnostic.to_string(), "Correct the file, and run 'acmctl reload'."};
}

Finding silent_sa_finding(std::span<const PortInfo> ports) {
  std::set<std::string> lids;
  for (const PortInfo& port : ports) lids.insert(port.sm_lid.to_string());
  return {FindingSeverity::error, Check::sa,
          fmt::format("the subnet manager at LID {} does not answer on {}", absl::StrJoin(lids, " or "),
                      list_of(ports)),
          kSilentSaCure, only_one_of(ports)};
}

std::optional<Finding> unmanaged_ports_finding(std::span<const PortInfo> ports) {
  std::vector<PortInfo> waiting;
  std::ranges::copy_if(ports, std::back_inserter(waiting), [](const PortInfo& port) {
    return port.infiniband && port.state != PortState::down && !port.active();
  });
  if (waiting.empty()) return std::nullopt;
  const bool one = waiting.size() == 1;
  return Finding{FindingSeverity::error, Check::sa,
                 fmt::format("{} {} a link, but no subnet manager has brought {} up", list_of(waiting),
                             one ? "has" : "have", one ? "it" : "them"),
                 "Start a subnet manager, such as opensm, on one host or switch of the fabric.",
                 only_one_of(waiting)};
}

std::optional<Finding> unfit_group_finding(const PortInfo& port, Rate min_rate, Mtu min_mtu) {
  if (port.rate.known() && min_rate.mbps() > port.rate.mbps()) {
    return Finding{FindingSeverity::error, Check::group,
                   fmt::format("min_rate is {}, but port {} runs at {}", min_rate, port.id, port.rate),
                   "Lower min_rate on all hosts. If the link should be faster, check its cable.", port.id};
  }
  if (port.mtu.known() && min_mtu.bytes() > port.mtu.bytes()) {
    return Finding{FindingSeverity::error, Check::group,
                   fmt::format("min_mtu is {}, but port {} has an MTU of {}", min_mtu, port.id, port.mtu),
                   "Lower min_mtu on all hosts.", port.id};
  }
  return std::nullopt;
}

}  // namespace acmd
