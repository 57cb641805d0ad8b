// The daemon: it wires the files, the adapters, the resolver and the services, and starts and stops them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arp/service/arp_service.h"
#include "base/log.h"
#include "base/result.h"
#include "base/ticket.h"
#include "config/configuration.h"
#include "fabric/adapters.h"
#include "fabric/host_ip_stack.h"
#include "fabric/host_name_watch.h"
#include "host/resolver.h"
#include "io/event_loop.h"
#include "io/files.h"
#include "io/quota.h"
#include "keeper/keeper.h"
#include "server/clients/client_service.h"
#include "server/clients/client_sockets.h"
#include "server/control/plane.h"
#include "server/daemon/daemon_files.h"
#include "server/daemon/log_file.h"
#include "server/daemon/route_preloader.h"
#include "server/daemon/systemd_inheritance.h"
#include "server/kernel/kernel_service.h"
#include "server/map/map_service.h"
#include "server/mcast/mcast_service.h"
#include "status/findings.h"
#include "systemd/notices.h"

namespace acmd {

// What the command line says.
struct Invocation {
  ConfigPaths paths;
  std::string run_dir = "/run";
  bool systemd = false;
  bool keeper = true;
  bool detached = false;  // Standard output and standard error lead nowhere once it has started.
  std::string version;
};

struct ReloadReport {
  std::string error;  // Why the running configuration stays in force; else empty.
  Diagnostics diagnostics;
  std::vector<std::string_view> changed;
  std::vector<std::string_view> need_restart;
};

class Daemon {
 public:
  // At a stop, pending requests get this long to finish before they are refused.
  static constexpr Duration kStopGrace = 500ms;

  // Once it has succeeded, clients can connect.
  static Result<std::unique_ptr<Daemon>> start(Invocation invocation);
  // Until SIGTERM or SIGINT.
  void run();

  // Reopens the log, and reads all files again off the loop's thread. `done` is never called from within.
  Ticket reload(std::function<void(const ReloadReport&)> done);

  const Configuration& configuration() const { return configuration_; }
  // About the files as they were last read, whether or not they were then used.
  Diagnostics diagnostics() const;
  // The options whose values in the file wait for a restart.
  const std::vector<std::string_view>& need_restart() const { return need_restart_; }
  TimePoint started() const { return started_; }

 private:
  Daemon(Invocation invocation, Configuration configuration, Keeper keeper);

  Result<> open(DaemonFiles files, systemd::Inheritance inheritance, std::vector<int> connections);
  Result<> open_services(systemd::Inheritance& inheritance);
  void follow_interfaces();
  void follow_fabric();
  void retry_kernel();
  ResolverConfig resolver_config() const;
  void open_log();
  void end_start_of_log();
  void take_hosts(DaemonFiles& files);

  void start_reload();
  void apply_reload(DaemonFiles files);
  void end_reload(ReloadReport report);

  Result<> open_control();
  std::vector<Finding> findings(const HostView& host) const;
  void answer_status(ControlCall& call);
  void answer_config(ControlCall& call) const;
  void answer_reload(ControlCall& call);
  void add_metrics(MetricsPage& page);

  void stop();
  void leave_fabric();
  void hand_over();

  // Each member outlives those after it.
  Invocation invocation_;
  Configuration configuration_;
  Diagnostics diagnostics_;
  std::vector<std::string_view> need_restart_;
  EventLoop loop_;
  TimePoint started_;
  std::vector<EventLoop::Watch> signals_;
  std::optional<LockFile> lock_;
  Keeper keeper_;
  LogFile log_file_;
  Log log_;
  ConnectionQuota quota_;
  Adapters adapters_;
  HostIpStack ip_stack_;
  Resolver resolver_;
  HostNameWatch host_name_;
  RoutePreloader routes_;
  ClientService clients_;
  ClientSockets client_sockets_{log_, ip_stack_, clients_, invocation_.run_dir};
  std::optional<KernelService> kernel_;
  MapService map_{loop_, resolver_, configuration_.options};
  ArpService arp_{loop_, log_, resolver_, std::bind_front(&MapService::fetch_hints, &map_),
                  configuration_.options};
  McastService mcast_{loop_, log_, quota_, resolver_};
  std::optional<ControlPlane> control_;
  std::string metrics_error_;  // Why the metrics listener is not open.

  enum class Phase : uint8_t { starting, running, winding_down, leaving };
  Phase phase_ = Phase::starting;
  TimePoint stop_began_;
  Timer grace_;
  systemd::Heartbeat heartbeat_{loop_.scheduler()};
  bool reloading_ = false;
  bool reload_again_ = false;
  std::vector<Callback<const ReloadReport&>> await_this_reload_;
  std::vector<Callback<const ReloadReport&>> await_next_reload_;
};

}  // namespace acmd
