// What one port's SA can do, and whether it has QoS. An SM can change that with no event, so it is a fact.
#pragma once

#include <bitset>
#include <functional>
#include <optional>

#include "base/log.h"
#include "base/waiters.h"
#include "ib/sa_records.h"
#include "sa/client.h"
#include "trust/judge.h"

namespace acmd {

class KnownFeatures {
 public:
  struct Hooks {
    // The SA has told whether it has QoS: for the first time, or otherwise than before.
    std::function<void(TimePoint as_of, bool first)> on_qos;
    std::function<void()> on_silence;
  };

  KnownFeatures(Scheduler& scheduler, Log& log, SaClient& client, Hooks hooks);

  // There is a new SM, or the port is back: asks again, at some moment within `spread`.
  void start_over(Duration spread);
  // The port is down.
  void suspend();
  // The SA is out: asks it again now and then, until it answers.
  void keep_asking();
  // Something suggests that they have changed since.
  void doubt(TimePoint at) {
    if (!horizon_.hides(as_of_)) doubted_ = scheduler_.now();
    horizon_.move_to(at);
  }
  // The same, also for the questions that are already waiting.
  void distrust() {
    doubt(scheduler_.now());
    doubted_ = TimePoint::min();
  }
  // The SA has given a path with this SL. Without QoS, one that is new is a sign that QoS has come.
  void saw_sl(uint8_t sl, TimePoint as_of);

  // The last that any SA said.
  const std::optional<SaFeatures>& last() const { return features_; }
  bool last_with_qos() const { return features_ && features_->qos; }
  bool last_without_qos() const { return features_ && !features_->qos && !new_sl_; }
  Verdict verdict(const Lease& lease) const { return verdict(lease, scheduler_.now()); }
  // As it was at that time.
  Verdict verdict(const Lease& lease, TimePoint at) const {
    return features_ ? judge(as_of_, at < doubted_ ? Horizon{} : horizon_, lease, at) : Verdict::confirm;
  }
  bool renewing() const { return request_ || timer_.running() || (check_timer_.running() && client_.out()); }
  // Asks in the background, at some moment within `spread`.
  void renew(Duration spread);
  // Asks now. Calls back once the SA has answered, or has failed to. `urgent`: see SaRequest::send_by. The
  // answer to a request from before `sent_since` would be too old.
  Ticket confirm(std::function<void()> done, bool urgent = false, TimePoint sent_since = {});
  // Whether the present SM has left the last such question without an answer.
  bool unanswered() const { return unanswered_; }
  bool awaited() const { return !waiters_.empty(); }

 private:
  void ask(bool urgent = false);
  void check();
  void on_reply(const SaReply& reply);
  void learn(const SaReply& reply);

  Scheduler& scheduler_;
  Log& log_;
  SaClient& client_;
  Hooks hooks_;
  std::optional<SaFeatures> features_;
  TimePoint as_of_;
  TimePoint asked_;  // The open request.
  Horizon horizon_;
  TimePoint doubted_;  // When the horizon first hid them.
  bool unanswered_ = false;
  bool new_sl_ = false;  // Since they were last told.
  bool urgent_ = false;  // The open request.
  std::bitset<16> sls_seen_{1};
  Backoff backoff_{1s, 30s};
  Timer timer_;
  Timer check_timer_{scheduler_, [this] { check(); }};
  Ticket request_;
  Waiters<> waiters_;
};

}  // namespace acmd
