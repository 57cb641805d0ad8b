// When an endpoint may multicast a request. Every host hears each, so they queue, and take turns.
#pragma once

#include <functional>
#include <optional>

#include "base/fair_queue.h"
#include "base/pacer.h"
#include "base/spaced_timer.h"
#include "peers/peer_channel.h"
#include "trust/failure.h"

namespace acmd {

// A live peer answers well within this.
inline constexpr Duration kPromptAnswer = 100ms;
// How long a look-up may wait for its turn behind others of the same requester.
inline constexpr Duration kLongestQueueing = 1min;

class GroupRequests {
 public:
  // One request and its tries, for as long as it lives.
  class Request {
   public:
    // Neither is called from within the constructor.
    struct Hooks {
      std::function<void()> send;
      std::function<void(Failure)> on_end;  // It may destroy the request.
    };

    Request(GroupRequests& all, Requester requester, Hooks hooks);
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request() { release(); }

    bool queued() const { return queued_.has_value(); }
    // Has it wait in another queue, if it still waits.
    void move_to(Requester requester);

   private:
    friend class GroupRequests;

    void begin();
    void send();
    void on_try_timer();
    void on_release_timer();
    void release();
    void end(Failure failure);

    GroupRequests& all_;
    Hooks hooks_;
    std::optional<FairQueue<Request*>::Place> queued_;
    TimePoint queueing_ends_;
    TimePoint began_;
    unsigned tries_ = 0;
    bool counting_ = false;  // Against resolve_depth.
    Timer try_timer_;
    Timer release_timer_;
  };

  GroupRequests(Environment& env, const Port& port, PeerChannel& channel);

  // Another host has multicast a request.
  void on_heard();
  // A peer has answered a look-up, or has shown the address in a request of its own.
  void on_answered(bool overheard);
  void on_channel_change();
  // For how much longer the peers' answers promise that the queue moves quickly.
  Duration moving_for() const { return last_answer_ + kPromptAnswer - env_.now(); }

 private:
  // While the others together send less than this, a host may hurry. In a large job that asks for dead names,
  // none does.
  static constexpr Pace kQuietGroup{32, 10ms};

  Duration try_time() const { return env_.options.timeout + port_.info().subnet_timeout.duration(); }
  bool quiet() const { return heard_.delay(kQuietGroup, env_.now()) <= Duration::zero(); }
  void pump();

  Environment& env_;
  const Port& port_;
  PeerChannel& channel_;
  FairQueue<Request*> queue_;
  unsigned counting_ = 0;
  Pacer heard_;
  Pacer hurried_;
  TimePoint last_answer_;
  SpacedTimer pump_timer_;
};

}  // namespace acmd
