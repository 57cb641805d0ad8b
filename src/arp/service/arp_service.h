// What the daemon does for ARP and neighbour discovery.
#pragma once

#include <vector>

#include "base/log.h"
#include "config/options.h"
#include "interfaces/ip_stack.h"
#include "status/findings.h"

namespace acmd {

class ArpService {
 public:
  ArpService(Log& log, const Options& options) : log_(log) { configure(options); }

  void configure(const Options& options);
  void set_addresses(std::vector<InterfaceAddress> addresses);

  void add_findings(std::vector<Finding>& findings) const;

 private:
  void sync();

  Log& log_;
  bool raise_limits_ = false;
  std::vector<InterfaceAddress> addresses_;
};

}  // namespace acmd
