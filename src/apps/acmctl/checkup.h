// The checks of `acmctl doctor`. None of them changes anything, on this host or at the SA.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "config/configuration.h"
#include "interfaces/ip_stack.h"
#include "status/findings.h"

namespace acmd {

struct Checkup {
  void add_seen(Check check, const std::string& text) {
    std::string& known = seen[check];
    known += (known.empty() ? "" : "; ") + text;
  }

  std::vector<Finding> findings;
  // What each check that ran has seen. It is shown where that check has found no fault.
  std::map<Check, std::string> seen;
  bool asked_sa = false;
};

// Sockets and port files that nothing serves. Where acmd does not answer, says whether another daemon does.
void check_sockets(Checkup& checkup, const std::string& run_dir, bool acmd_answers);
// The ports, the addresses on them, the SA, and the multicast groups that it knows. Returns the endpoints
// that a daemon would lay out now, unless the ports cannot be read.
std::optional<HostView> check_fabric(Checkup& checkup, const Configuration& configuration);
// What check_arp() finds on this host, with no other check.
std::vector<Finding> arp_findings();

// Parts of check_fabric().
void check_sa(Checkup& checkup, const HostView& host, const ResolveOptions& options);
// Whether it sends other hosts to another port for one of our addresses.
void check_hosts_file(Checkup& checkup, const HostView& host, const Options& options);
void check_arp(Checkup& checkup, const HostView& host, std::span<const InterfaceAddress> addresses);

}  // namespace acmd
