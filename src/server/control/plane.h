// The control socket and the metrics listener, with the requests that need only the resolver and the log.
#pragma once

#include <optional>
#include <string>

#include "config/options.h"
#include "control/metrics.h"
#include "control/monitor.h"
#include "control/service.h"
#include "server/control/activity_calls.h"
#include "server/control/cache_calls.h"
#include "server/control/metrics_server.h"

namespace acmd {

class ControlPlane {
 public:
  // `metrics` adds all but the control plane's own.
  ControlPlane(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver, MetricsSource metrics);

  void add(std::string command, ControlAccess access, ControlHandler handler) {
    service_.add(std::move(command), access, std::move(handler));
  }
  Result<> open(const std::string& run_dir);
  Result<> open_metrics(const ListenAddress& address);

 private:
  MetricsPage read_metrics() const;
  void answer_metrics(ControlCall& call) const;
  void set_log_level(ControlCall& call);

  EventLoop& loop_;
  Log& log_;
  ConnectionQuota& quota_;
  MetricsSource metrics_;
  // Open calls use these, so they outlive the service.
  CacheCalls cache_;
  ActivityCalls activity_;
  Monitor monitor_;
  ControlService service_;
  MetricsServer http_;
  std::optional<Listener> listener_;
};

}  // namespace acmd
