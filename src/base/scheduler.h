// The time, timers and chance. The event loop drives it from the real clock, a simulation from its own.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "base/time.h"

namespace acmd {

class Timer;

class Scheduler {
 public:
  explicit Scheduler(uint64_t seed, TimePoint start = TimePoint{} + 1000h) : now_(start), chance_(seed) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  TimePoint now() const { return now_; }
  // Not for secrets: the sequence follows from the seed.
  uint64_t random();
  // Anything from zero up to `limit`.
  Duration jitter(Duration limit);

  // Moves the clock and runs nothing.
  void set_now(TimePoint now) {
    if (!timers_.empty() && now - timers_.begin()->first > kStall) resumed_ = now;
    now_ = now;
  }
  // When the program last went on after a stall: it was stopped, swapped out or starved. Silence from before
  // then may be only its own, so it says nothing about others.
  TimePoint resumed() const { return resumed_; }
  // When the earliest timer is due.
  std::optional<TimePoint> next_deadline() const {
    return timers_.empty() ? std::nullopt : std::optional{timers_.begin()->first};
  }
  // Runs the earliest timer if it is due by `limit`, first moving the clock up to it. Timers that are due
  // at the same time run in the order in which they were started.
  bool run_next(TimePoint limit);
  // Lets time pass, running each timer at its moment.
  void advance(Duration duration);
  size_t running_timers() const { return timers_.size(); }

 private:
  friend class Timer;
  using Timers = std::multimap<TimePoint, Timer*>;

  // A timer that is so late shows a stall.
  static constexpr Duration kStall = 250ms;

  TimePoint now_;
  TimePoint resumed_;
  uint64_t chance_;
  Timers timers_;
};

// Calls its action once each time it is started. Destroying it stops it; the action may do that.
class Timer {
 public:
  Timer(Scheduler& scheduler, std::function<void()> action)
      : scheduler_(scheduler), action_(std::move(action)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { stop(); }

  // Replaces any earlier deadline. With no delay, the action runs once the current event is handled.
  void start(Duration delay);
  // As start(), but keeps a deadline that comes sooner.
  void start_within(Duration delay);
  void stop();
  bool running() const { return slot_.has_value(); }

 private:
  friend class Scheduler;

  Scheduler& scheduler_;
  std::function<void()> action_;
  std::optional<Scheduler::Timers::iterator> slot_;
};

// Delays that double up to a limit. Each is drawn from its upper half, so that hosts drift apart.
class Backoff {
 public:
  Backoff(Duration first, Duration limit) : first_(first), limit_(limit), next_(first) {}

  Duration next(Scheduler& scheduler);
  void reset() { next_ = first_; }

 private:
  Duration first_;
  Duration limit_;
  Duration next_;
};

}  // namespace acmd
