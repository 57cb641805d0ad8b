// Things that happen later in a simulation, and what can go wrong on the way.
#pragma once

#include <functional>
#include <vector>

#include "base/scheduler.h"

namespace acmd::sim {

struct Faults {
  bool any() const { return loss > 0 || duplicates > 0 || delay > Duration::zero(); }

  double loss = 0;
  double duplicates = 0;
  Duration delay{};  // Each message is held for anything up to this, which reorders them.
};

// What chance has done to one message.
struct Fate {
  bool lost = false;
  bool doubled = false;
  Duration held{};
};

class Wire {
 public:
  static constexpr Duration kLatency = 5us;

  explicit Wire(Scheduler& scheduler) : scheduler_(scheduler), timer_(scheduler, [this] { run_first(); }) {}

  TimePoint now() const { return scheduler_.now(); }
  bool chance(double probability);

  void after(Duration delay, std::function<void()> action);
  // Calls `arrive` never, once or twice, and not before `delay`.
  Fate carry(const Faults& faults, std::function<void()> arrive, Duration delay = {});

  // Lets time pass. While the daemons hang, their timers do not run: only the fabric and the kernels go on.
  void pass(Duration duration);
  void hang_daemons() { daemons_hang_ = true; }
  void wake_daemons();
  bool daemons_hang() const { return daemons_hang_; }
  // For what has reached a daemon's socket while it hangs.
  void on_waking(std::function<void()> read) { unread_.push_back(std::move(read)); }

 private:
  struct Event {
    // The heap has the greatest on top.
    bool operator<(const Event& other) const {
      return due != other.due ? due > other.due : order > other.order;
    }

    TimePoint due;
    uint64_t order = 0;
    std::function<void()> action;
  };

  void run_first();

  Scheduler& scheduler_;
  std::vector<Event> events_;
  uint64_t events_made_ = 0;
  Timer timer_;
  bool daemons_hang_ = false;
  std::vector<std::function<void()>> unread_;
};

}  // namespace acmd::sim
