// What a service tells systemd.
#pragma once

#include "base/scheduler.h"

namespace acmd::systemd {

void notify_ready();
void notify_reloading();
void notify_stopping();

// Shows that the loop still turns, where the unit has a watchdog. librdmacm has no time-out, so only the end
// of a hung daemon frees the programs that wait for it.
class Heartbeat {
 public:
  explicit Heartbeat(Scheduler& scheduler) : timer_(scheduler, [this] { beat(); }) {}
  void start();

 private:
  void beat();

  Duration interval_{};
  Timer timer_;
};

}  // namespace acmd::systemd
