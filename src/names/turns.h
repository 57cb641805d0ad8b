// Lets only so many do something at once, and the requesters in turn.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/fair_queue.h"
#include "base/scheduler.h"

namespace acmd {

class Turns {
 public:
  // A place in the queue, and then the turn itself, for as long as it lives.
  class Turn {
   public:
    // `begin` is called from a timer, and may destroy the turn.
    Turn(Turns& turns, Requester requester, std::function<void()> begin);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // Has it wait in another queue, if it still waits.
    void move_to(Requester requester);

   private:
    friend class Turns;

    Turns& turns_;
    Requester requester_;
    std::function<void()> begin_;
    std::optional<FairQueue<Turn*>::Place> queued_;
  };

  Turns(Scheduler& scheduler, size_t at_once, size_t at_once_per_requester)
      : at_once_(at_once),
        at_once_per_requester_(at_once_per_requester),
        timer_(scheduler, [this] { pump(); }) {}

 private:
  void pump();

  size_t at_once_;
  size_t at_once_per_requester_;
  FairQueue<Turn*> queue_;
  size_t running_ = 0;
  std::map<Requester, size_t> running_for_;
  Timer timer_;
};

}  // namespace acmd
