// When a question that has an old path stops waiting for the SA to confirm it.
#pragma once

#include <functional>
#include <utility>

#include "base/waiters.h"
#include "sa/client.h"
#include "trust/candidate.h"

namespace acmd {

// That the SA is out is itself a fact, with a short lease: it may be back, and nobody has asked.
class Outage {
 public:
  static constexpr Duration kLease = 1s;
  // For one more try at an SA that was out.
  static constexpr Duration kBriefWait = kLongestDetour;
  // An SA that takes longer is too slow.
  static constexpr Duration kLongestWait = 1s;
  // One that takes less is not what holds a question up.
  static constexpr Duration kPrompt = 100ms;

  Outage(const Scheduler& scheduler, const SaClient& sa) : scheduler_(scheduler), sa_(sa) {}

  // The SA has failed to answer something in time.
  void on_silence() {
    if (!sa_.out() || known() || scheduler_.now() < scheduler_.resumed() + kBriefWait) return;
    trusted_until_ = std::max(sa_.last_sent() + kLease, scheduler_.now() + Duration{1});
    waiters_.notify();
  }

  // Whether it is out, by a recent try.
  bool known() const { return sa_.out() && scheduler_.now() < trusted_until_; }

  // How much longer one who has been asking since then should wait, unless await() calls first.
  Duration worth_waiting(TimePoint asking_since) const {
    const TimePoint now = scheduler_.now();
    if (known()) return {};
    const bool prompt = sa_.stats().recent.median_since(now - kBriefWait, 1).value_or(kPrompt) < kPrompt;
    return std::max(
        std::max(asking_since, scheduler_.resumed()) + (sa_.out() ? kBriefWait : kLongestWait) - now,
        prompt && !sa_.out() ? kBriefWait : Duration{});
  }

  Ticket await(std::function<void()> done) { return waiters_.add(std::move(done)); }

 private:
  const Scheduler& scheduler_;
  const SaClient& sa_;
  TimePoint trusted_until_;
  Waiters<> waiters_;
};

}  // namespace acmd
