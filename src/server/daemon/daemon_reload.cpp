// How the daemon takes up changed files. One reload runs at a time, and those asked for meanwhile share the
// next: the one under way may have read the files before they were changed.
#include <fmt/format.h>

#include "server/daemon/daemon.h"

namespace acmd {

Ticket Daemon::reload(std::function<void(const ReloadReport&)> done) {
  std::erase_if(await_next_reload_, [](const auto& waiter) { return !waiter.wanted(); });
  Ticket ticket = await_next_reload_.emplace_back().bind(std::move(done));
  start_reload();
  return ticket;
}

void Daemon::start_reload() {
  // At once, so that log rotation does not depend on the files.
  open_log();
  reload_again_ = reloading_;
  if (std::exchange(reloading_, true)) return;

  await_this_reload_ = std::exchange(await_next_reload_, {});
  if (invocation_.systemd && phase_ == Phase::running) systemd::notify_reloading();
  const auto files = std::make_shared<DaemonFiles>();
  loop_.offload([files, paths = invocation_.paths] { *files = DaemonFiles::read(paths); },
                [this, files] { apply_reload(std::move(*files)); });
}

void Daemon::apply_reload(DaemonFiles files) {
  if (phase_ != Phase::running) return end_reload({.error = "the daemon is stopping"});
  diagnostics_ = files.diagnostics;
  if (!files.errors.empty()) {
    log_diagnostics(log_, diagnostics_);
    log_.error(Topic::daemon, "the reload failed, and the running configuration stays in force");
    return end_reload({.error = files.errors});
  }

  Reload plan = plan_reload(configuration_, std::move(files.configuration));
  const Options before = std::exchange(configuration_, std::move(plan.in_force)).options;
  const Options& options = configuration_.options;
  if (options.log_file != before.log_file) open_log();
  log_.set_level(static_cast<int>(options.log_level));
  log_diagnostics(log_, diagnostics_);
  Adapters::set_umad_debug_level(static_cast<int>(options.umad_debug_level));
  resolver_.configure(resolver_config());
  map_.configure(options);
  arp_.configure(options);
  mcast_.configure(options);
  take_hosts(files);

  need_restart_ = plan.need_restart;
  if (!need_restart_.empty()) {
    log_.warning(Topic::daemon, "these options keep their values until a restart: {}",
                 fmt::format("{}", fmt::join(need_restart_, ", ")));
  }
  routes_.configure(options, [this, changed = std::move(plan.changed)] {
    log_.info(Topic::daemon, "reloaded; {}",
              changed.empty() ? "no option changed" : fmt::format("changed: {}", fmt::join(changed, ", ")));
    end_reload({.changed = changed, .need_restart = need_restart_});
  });
}

void Daemon::end_reload(ReloadReport report) {
  if (invocation_.systemd && phase_ == Phase::running) systemd::notify_ready();
  report.diagnostics = diagnostics();
  for (const auto& waiter : std::exchange(await_this_reload_, {})) waiter(report);
  reloading_ = false;
  if (reload_again_) start_reload();
}

}  // namespace acmd
