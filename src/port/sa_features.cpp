#include "port/sa_features.h"

#include <utility>

namespace acmd {

KnownFeatures::KnownFeatures(Scheduler& scheduler, Log& log, SaClient& client, Hooks hooks)
    : scheduler_(scheduler), log_(log), client_(client), hooks_(std::move(hooks)), timer_(scheduler, [this] {
        ask();
      }) {}

void KnownFeatures::start_over(Duration spread) {
  suspend();
  waiters_.empty() ? timer_.start(scheduler_.jitter(spread)) : ask(urgent_);
}

void KnownFeatures::suspend() {
  distrust();
  unanswered_ = false;
  request_.reset();
  timer_.stop();
  check_timer_.stop();
  backoff_.reset();
}

void KnownFeatures::keep_asking() {
  if (!check_timer_.running()) check_timer_.start(backoff_.next(scheduler_));
}

// Any other request shows just as well whether the SA is back.
void KnownFeatures::check() {
  if (!unanswered_ && !client_.out()) return backoff_.reset();
  if (!renewing()) unanswered_ || client_.in_flight() == 0 ? ask() : keep_asking();
}

void KnownFeatures::saw_sl(uint8_t sl, TimePoint as_of) {
  if (!features_ || features_->qos || sls_seen_[sl & 0xF]) return;
  sls_seen_.set(sl & 0xF);
  doubt(as_of);
  new_sl_ = true;
  renew({});
}

void KnownFeatures::renew(Duration spread) {
  if (!renewing()) timer_.start(scheduler_.jitter(spread));
}

Ticket KnownFeatures::confirm(std::function<void()> done, bool urgent, TimePoint sent_since) {
  // A request that nobody waited for may be resting between its tries.
  // And one that has long been the last may be lost.
  const bool lost = scheduler_.now() - client_.last_sent() >= 1s && client_.queued() == 0;
  if (!request_ || asked_ < std::max(sent_since, horizon_.at()) || lost ||
      (waiters_.empty() && client_.out()))
    ask(urgent);
  if (urgent && !std::exchange(urgent_, true)) client_.hasten(this, scheduler_.now());
  return waiters_.add(std::move(done));
}

void KnownFeatures::ask(bool urgent) {
  timer_.stop();
  check_timer_.stop();
  urgent_ = urgent;
  asked_ = scheduler_.now();
  request_ = client_.send({.method = SaMethod::get,
                           .attribute = SaAttribute::class_port_info,
                           .record = std::vector<uint8_t>(SaFeatures::kSize),
                           .send_by = urgent ? std::optional{scheduler_.now()} : std::nullopt,
                           .owner = this,
                           .on_late =
                               [this](const SaReply& reply) {
                                 if (reply.sent < std::max(as_of_, horizon_.at())) return;
                                 learn(reply);
                                 waiters_.notify();
                               }},
                          [this](const SaReply& reply) { on_reply(reply); });
}

void KnownFeatures::on_reply(const SaReply& reply) {
  request_.reset();
  unanswered_ = !reply.message;
  if (reply.message) {
    learn(reply);
  } else {
    keep_asking();
    hooks_.on_silence();
  }
  waiters_.notify();
}

void KnownFeatures::learn(const SaReply& reply) {
  if (reply.sent < as_of_) return;
  // An SA that will not say is taken to have QoS, since that costs only queries.
  const SaFeatures said =
      reply.ok() ? SaFeatures::load(reply.message.value().payload) : SaFeatures{.qos = true};
  const bool first = !features_;
  const bool news = first || features_->qos != said.qos;
  if (news) {
    log_.info(Topic::fabric, "{}: the SA at LID {} has QoS {}", client_.port().id, client_.port().sm_lid,
              said.qos ? "on" : "off");
  }
  features_ = said;
  unanswered_ = false;
  new_sl_ = false;
  as_of_ = reply.sent;
  if (doubted_ != TimePoint::min()) doubted_ = scheduler_.now();
  backoff_.reset();
  if (news) {
    sls_seen_ = 1;
    hooks_.on_qos(reply.sent, first);
  }
}

}  // namespace acmd
