#include "port/traps.h"

#include <array>
#include <utility>

#include "ib/sa_records.h"

namespace acmd {
namespace {

constexpr std::array kTraps{GidTrap::went, GidTrap::came};

}  // namespace

TrapSubscription::TrapSubscription(Scheduler& scheduler, Log& log, SaLink& link, SaClient& client)
    : scheduler_(scheduler), log_(log), link_(link), client_(client), timer_(scheduler, [this] {
        subscribe(next_);
      }) {}

void TrapSubscription::start_over(Duration spread) {
  suspend();
  if (wanted_) timer_.start(scheduler_.jitter(spread));
}

void TrapSubscription::suspend() {
  request_.reset();
  timer_.stop();
  backoff_.reset();
  next_ = 0;
  state_ = wanted_ ? Subscription::pending : Subscription::off;
}

void TrapSubscription::want(bool wanted) {
  if (std::exchange(wanted_, wanted) == wanted) return;
  request_.reset();
  timer_.stop();
  next_ = 0;
  state_ = wanted ? Subscription::pending : Subscription::off;
  if (client_.port().active() && (wanted || may_be_subscribed_)) timer_.start({});
}

void TrapSubscription::subscribe(size_t trap) {
  const PortId& port = client_.port().id;
  if (trap == kTraps.size()) {
    may_be_subscribed_ = wanted_;
    if (!wanted_) return;
    state_ = Subscription::active;
    return log_.info(Topic::fabric, "{}: subscribed to the SA's reports of ports that come and go", port);
  }
  if (wanted_ && !link_.accept_reports()) {
    state_ = Subscription::unavailable;
    return log_.warning(Topic::fabric,
                        "{}: sa_traps has no effect, as another program takes the SA's reports", port);
  }

  may_be_subscribed_ = true;
  next_ = trap;
  const auto answered = [this, trap](const SaReply& reply) {
    request_.reset();
    if (reply.ok() || !wanted_) return subscribe(trap + 1);
    if (!reply.message) return timer_.start(backoff_.next(scheduler_));
    state_ = Subscription::refused;
    log_.warning(Topic::fabric, "{}: the SA refused the subscription for sa_traps: {}", client_.port().id,
                 describe(reply.message->header.status));
  };
  request_ = client_.send({.method = SaMethod::set,
                           .attribute = SaAttribute::inform_info,
                           .record = encode_inform_info(kTraps[trap], wanted_)},
                          answered);
}

}  // namespace acmd
