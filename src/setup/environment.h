#pragma once

#include "base/log.h"
#include "base/scheduler.h"
#include "config/options.h"
#include "setup/limits.h"
#include "status/stats.h"
#include "trust/judge.h"

namespace acmd {

class MapLink;

// The clock, the log, the settings and the counters of one host. It leads to no other part.
struct Environment {
  TimePoint now() const { return scheduler.now(); }
  Lease path_lease() const { return shorter(options.route_refresh, options.route_timeout); }
  Lease address_lease() const { return shorter(options.route_refresh, options.addr_timeout); }
  void set_options(const ResolveOptions& changed) {
    options = changed;
    path_term = path_lease();
    address_term = address_lease();
  }

  Scheduler& scheduler;
  Log& log;
  ResolveOptions options;
  ResolveLimits limits;
  ResolveStats stats;
  MapLink* map_link = nullptr;  // Null where no fabric map is used.
  Term path_term = path_lease();
  Term address_term = address_lease();
};

}  // namespace acmd
