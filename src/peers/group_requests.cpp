#include "peers/group_requests.h"

#include <utility>

namespace acmd {
namespace {

// An unanswered request keeps its turn for kPromptAnswer. In a quiet group it hurries: it keeps it this long.
constexpr Duration kHurriedTurn = 10ms;
// How many turns may be hurried, so that hurrying adds little to a host's rate over time.
constexpr Pace kHurries{64, 1s};
// In a quiet group, the second try follows this soon, in case the first was lost.
constexpr Duration kEarlySecondTry = 400ms;
// A look-up that is answered by an overheard request shows that the peers are all asking, and so showing
// their addresses. Our next request waits this long, as it may well be answered the same way.
constexpr Duration kListening = 2ms;

}  // namespace

GroupRequests::Request::Request(GroupRequests& all, Requester requester, Hooks hooks)
    : all_(all),
      hooks_(std::move(hooks)),
      turn_(std::in_place, all.limiter_, requester, [this] { begin(); }),
      join_refused_(all.join_refused_.add([this] { try_timer_.start({}); })),
      queueing_ends_(all.env_.now() + kLongestQueueing),
      try_timer_(all.env_.scheduler, [this] { on_try_timer(); }),
      release_timer_(all.env_.scheduler, [this] { on_release_timer(); }) {
  if (!all.channel_.ready()) all.channel_.hurry();
  // A refused join has just been tried again, and gets a moment to succeed.
  try_timer_.start(all.channel_.refused() ? kPromptAnswer : all.try_time() * (all.env_.options.retries + 1));
}

void GroupRequests::Request::move_to(Requester requester) {
  if (turn_) turn_->move_to(requester);
  queueing_ends_ = all_.env_.now() + kLongestQueueing;
}

void GroupRequests::Request::begin() {
  join_refused_.reset();
  began_ = all_.env_.now();
  release_timer_.start(kHurriedTurn);
  send();
}

void GroupRequests::Request::send() {
  const Duration try_time = all_.try_time();
  const unsigned retries = all_.env_.options.retries;
  Duration wait = began_ + try_time * std::min(++tries_, retries + 1) - all_.env_.now();
  // A host that has only just joined may have come up with its peers, and be the first in the group.
  const bool may_repeat = retries > 0 || began_ < all_.joined_ + kEarlySecondTry;
  const bool early = tries_ == 1 && may_repeat && all_.quiet();
  last_try_ = tries_ > retries && !early;
  if (early) wait = std::min(wait, kEarlySecondTry);
  // Hosts whose requests overran the peer together must not try again together.
  try_timer_.start(std::max(wait, Duration::zero()) +
                   all_.env_.scheduler.jitter(std::min(wait, try_time) / 8));
  hooks_.send();
}

void GroupRequests::Request::on_try_timer() {
  if (!queued()) return last_try_ ? fail(Failure::no_peer_answered) : send();
  if (!all_.channel_.ready()) return fail(Failure::group_not_joined);
  const Duration left = queueing_ends_ - all_.env_.now();
  left > Duration::zero() ? try_timer_.start(left) : fail(Failure::over_limit);
}

void GroupRequests::Request::on_release_timer() {
  const TimePoint now = all_.env_.now();
  if (const Duration left = began_ + kPromptAnswer - now; left > Duration::zero()) {
    if (!all_.quiet() || all_.hurried_.delay(kHurries, now) > Duration::zero())
      return release_timer_.start(left);
    all_.hurried_.count(kHurries, now);
  }
  turn_.reset();
}

void GroupRequests::Request::fail(Failure failure) {
  turn_.reset();
  join_refused_.reset();
  failure_ = failure;
  hooks_.on_failure();
}

GroupRequests::GroupRequests(Environment& env, const Port& port, PeerChannel& channel)
    : env_(env), port_(port), channel_(channel), limiter_(env.scheduler, [this] {
        return FairLimiter::Limits{channel_.ready() ? env_.options.resolve_depth : 0};
      }) {}

void GroupRequests::on_heard() {
  // A flood is forgotten a second after its end.
  if (heard_.delay(kQuietGroup, env_.now()) < 1s) heard_.count(kQuietGroup, env_.now());
}

void GroupRequests::on_answered(bool overheard) {
  last_answer_ = env_.now();
  if (overheard) limiter_.pause(kListening);
}

void GroupRequests::on_channel_change() {
  joined_ = env_.now();
  if (channel_.refused()) join_refused_.notify();
  limiter_.wake();
}

}  // namespace acmd
