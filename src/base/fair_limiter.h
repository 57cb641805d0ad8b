// Lets only so many do something at once. The others queue, and their requesters are served in turn.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>

#include "base/fair_queue.h"
#include "base/spaced_timer.h"

namespace acmd {

class FairLimiter {
 public:
  struct Limits {
    size_t total = 0;
    size_t per_requester = std::numeric_limits<size_t>::max();
  };

  // A place in the queue, and then the turn itself, until it is destroyed.
  class Turn {
   public:
    // `begin` is called from a timer, and may destroy the turn.
    Turn(FairLimiter& limiter, Requester requester, std::function<void()> begin);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    bool queued() const { return queued_.has_value(); }
    // Has it wait in another requester's queue, if it still waits.
    void move_to(Requester requester);

   private:
    friend class FairLimiter;

    FairLimiter& limiter_;
    Requester requester_;
    std::function<void()> begin_;
    std::optional<FairQueue<Turn*>::Place> queued_;
  };

  // `limits` is asked before each turn begins. Call wake() when they have risen.
  FairLimiter(Scheduler& scheduler, std::function<Limits()> limits)
      : limits_(std::move(limits)), timer_(scheduler, [this] { admit(); }) {}
  FairLimiter(Scheduler& scheduler, Limits limits) : FairLimiter(scheduler, [limits] { return limits; }) {}

  void wake();
  // No turn begins for this long.
  void pause(Duration duration) { timer_.rest(duration); }

 private:
  void admit();

  std::function<Limits()> limits_;
  FairQueue<Turn*> queue_;
  size_t running_ = 0;
  std::map<Requester, size_t> running_for_;
  SpacedTimer timer_;
};

}  // namespace acmd
