#include "systemd/notices.h"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

namespace acmd::systemd {

void notify_ready() { sd_notify(0, "READY=1"); }

void notify_reloading() {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch());
  sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()).c_str());
}

void notify_stopping() { sd_notify(0, "STOPPING=1"); }

void Heartbeat::start() {
  uint64_t limit = 0;
  if (sd_watchdog_enabled(0, &limit) <= 0) return;
  // Later than the usual half, so that the unit's 45 s cost two wake-ups a minute.
  interval_ = std::chrono::microseconds{limit} * 2 / 3;
  beat();
}

void Heartbeat::beat() {
  sd_notify(0, "WATCHDOG=1");
  timer_.start(interval_);
}

}  // namespace acmd::systemd
