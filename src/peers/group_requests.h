// When an endpoint may multicast a request. Every host hears each, so they queue, and take turns.
#pragma once

#include <functional>
#include <optional>

#include "base/fair_limiter.h"
#include "base/pacer.h"
#include "base/waiters.h"
#include "peers/peer_channel.h"
#include "trust/failure.h"

namespace acmd {

// A live peer answers well within this.
inline constexpr Duration kPromptAnswer = 100ms;
// How long a look-up may wait for its turn behind others of the same requester.
inline constexpr Duration kLongestQueueing = 1min;

class GroupRequests {
 public:
  // One request and its tries, until it is destroyed.
  class Request {
   public:
    // Both are called from timers, and may destroy the request.
    struct Hooks {
      std::function<void()> send;
      std::function<void()> on_failure;
    };

    Request(GroupRequests& all, Requester requester, Hooks hooks);

    bool queued() const { return turn_ && turn_->queued(); }
    // None while it is queued, or has a try open.
    Failure failure() const { return failure_; }
    // Has it wait in another requester's queue, if it still waits.
    void move_to(Requester requester);

   private:
    void begin();
    void send();
    void on_try_timer();
    void on_release_timer();
    void fail(Failure failure);

    GroupRequests& all_;
    Hooks hooks_;
    std::optional<FairLimiter::Turn> turn_;  // Counts against resolve_depth, and ends before the tries do.
    Ticket join_refused_;
    TimePoint queueing_ends_;
    TimePoint began_;
    unsigned tries_ = 0;
    bool last_try_ = false;
    Failure failure_ = Failure::none;
    Timer try_timer_;
    Timer release_timer_;
  };

  GroupRequests(Environment& env, const Port& port, PeerChannel& channel);

  // Another host has multicast a request.
  void on_heard();
  // A peer has answered a look-up, or has shown the address in a request of its own.
  void on_answered(bool overheard);
  void on_channel_change();
  // Positive while peers have answered just now, so that the queue can be expected to move quickly.
  Duration moving_for() const { return last_answer_ + kPromptAnswer - env_.now(); }
  // Whether the other hosts together send few requests. In a large job that asks for dead names, they do not.
  bool quiet() const { return heard_.delay(kQuietGroup, env_.now()) <= Duration::zero(); }

 private:
  static constexpr Pace kQuietGroup{32, 10ms};

  Duration try_time() const { return env_.options.timeout + port_.info().subnet_timeout.duration(); }

  Environment& env_;
  const Port& port_;
  PeerChannel& channel_;
  FairLimiter limiter_;
  Waiters<> join_refused_;
  Pacer heard_;
  Pacer hurried_;
  TimePoint last_answer_;
  TimePoint joined_;  // Or when the endpoint last changed.
};

}  // namespace acmd
