#include "sa/client.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

constexpr Duration kFirstBusyPause = 100ms;
constexpr unsigned kBusyAnswersToWorry = 3;

bool answers(const SaMessage& message, const SaRequest& request) {
  const SaHeader& header = message.header;
  if (header.method != response_to(request.method)) return false;
  if (request.method == SaMethod::get_multi) return true;  // Path records, unless it is refused.
  if (header.attribute != request.attribute) return false;
  return header.status != SaStatus::ok || request.method == SaMethod::get_table ||
         message.payload.size() >= request.record.size();
}

}  // namespace

struct SaClient::Call {
  Call(SaClient& client, SaRequest asked)
      : request(std::move(asked)),
        submitted(client.scheduler_.now()),
        timer(client.scheduler_, [this, &client] { client.on_call_timer(*this); }) {}

  SaRequest request;
  Callback<const SaReply&> done;
  Calls::iterator self;
  // A call is either queued, or has a place in the window, which it keeps between its tries.
  std::optional<FairQueue<Call*>::Place> queued;
  bool in_window = false;
  bool pausing = false;                // After BUSY.
  std::vector<uint32_t> transactions;  // One a try: a late answer to an earlier try counts too.
  unsigned timeouts = 0;
  unsigned busy_answers = 0;
  bool lost_try = false;
  TimePoint submitted;
  TimePoint first_sent;
  Timer timer;
};

SaClient::SaClient(Scheduler& scheduler, Log& log, SaLink& link, PortInfo port, const SaSettings& settings,
                   Hooks hooks)
    : scheduler_(scheduler),
      log_(log),
      link_(link),
      port_(std::move(port)),
      hooks_(std::move(hooks)),
      next_transaction_(static_cast<uint32_t>(scheduler.random())),
      health_since_(scheduler.now()),
      silence_backoff_({}, {}),
      pump_timer_(scheduler, [this] { pump(); }),
      expiry_timer_(scheduler, [this] { expire_queued(); }) {
  configure(settings);
}

SaClient::~SaClient() = default;

void SaClient::configure(const SaSettings& settings) {
  settings_ = settings;
  window_.fix(settings.depth);
  if (queued() > 0) pump_timer_.start({});
}

void SaClient::set_port(const PortInfo& port, PortEvent event) {
  const bool same_sm = event == PortEvent::changed && port.active() == port_.active() &&
                       port.sm_lid == port_.sm_lid && port.lid == port_.lid && port.gid == port_.gid;
  port_ = port;
  if (same_sm) return;

  for (Call& call : calls_) {
    if (!call.in_window) continue;
    unlink(call);
    call.lost_try = true;
    call.timeouts = call.busy_answers = 0;
    enqueue(call);
  }
  window_.restart();
  quiet_until_ = {};
  set_health(SaHealth::untried);
  if (calls_.empty()) return;
  pump_timer_.start({});
  expiry_timer_.start({});
}

Ticket SaClient::send(SaRequest request, Handler handler) {
  if (calls_.empty() && scheduler_.now() - last_answer_ > 1s) window_.restart();
  Call& call = calls_.emplace_back(*this, std::move(request));
  call.self = std::prev(calls_.end());
  Ticket ticket = call.done.bind(std::move(handler));
  enqueue(call);
  pump();
  return ticket;
}

void SaClient::enqueue(Call& call) {
  call.queued = (call.request.background ? background_ : foreground_).push(call.request.requester, &call);
  expiry_timer_.start_within(port_.active() ? patience() : Duration{});
}

void SaClient::unlink(Call& call) {
  if (call.queued) (call.request.background ? background_ : foreground_).erase(*call.queued);
  call.queued.reset();
  if (std::exchange(call.in_window, false)) {
    --in_flight_;
    if (call.request.optional) --optional_in_flight_;
  }
  for (const uint32_t transaction : std::exchange(call.transactions, {})) by_transaction_.erase(transaction);
  call.timer.stop();
}

SaClient::Call* SaClient::next_call() {
  if (foreground_.empty()) return in_flight_ == 0 && !background_.empty() ? background_.pop() : nullptr;
  const auto within_pace = [this](Requester requester) {
    const auto pacer = user_pacers_.find(requester);
    if (pacer == user_pacers_.end()) return true;
    const Duration delay = pacer->second.delay(kUserPace, scheduler_.now());
    if (delay > Duration::zero()) pump_timer_.start_within(delay);
    return delay <= Duration::zero();
  };
  return foreground_.pop_if(within_pace).value_or(nullptr);
}

bool SaClient::has_room() const {
  // An optional request may never be answered. Only a hard limit makes others wait for it.
  const size_t counting =
      settings_.depth ? in_flight_ : in_flight_ - std::min<size_t>(optional_in_flight_, 1);
  return counting < (in_trouble() ? 1 : window_.size());
}

void SaClient::pump() {
  const TimePoint now = scheduler_.now();
  while (port_.active() && queued() > 0 && has_room()) {
    if (now < quiet_until_) return pump_timer_.start_within(quiet_until_ - now);
    Call* const call = next_call();
    if (call == nullptr) return;
    call->queued.reset();
    if (!call->done.wanted()) {
      calls_.erase(call->self);
      continue;
    }
    const Requester requester = call->request.requester;
    if (requester.kind == Requester::Kind::user || requester.kind == Requester::Kind::tcp_client) {
      user_pacers_[requester].count(kUserPace, now);
    }
    call->in_window = true;
    ++in_flight_;
    if (call->request.optional) ++optional_in_flight_;
    call->first_sent = now;
    transmit(*call);
  }
  if (queued() > 0) return;
  expiry_timer_.stop();
  pump_timer_.stop();
  absl::erase_if(user_pacers_, [now](const auto& entry) { return entry.second.rested(now); });
}

void SaClient::transmit(Call& call) {
  const SaRequest& request = call.request;
  const uint32_t transaction = next_transaction_++;
  stats_.counts.add(SaCount::requests);
  if (call.timeouts + call.busy_answers > 0) stats_.counts.add(SaCount::retries);
  call.transactions.push_back(transaction);
  by_transaction_[transaction] = &call;
  call.pausing = false;

  // Hosts whose requests were dropped together must not try again together.
  const Duration wait = request.optional ? patience() : try_time() + scheduler_.jitter(try_time() / 8);
  call.timer.start(wait);
  const SaHeader header{.method = request.method,
                        .transaction = transaction,
                        .attribute = request.attribute,
                        .mask = request.mask,
                        .rmpp = request.method == SaMethod::get_multi};
  link_.send(port_, SaMessage::encode(header, request.record), std::max(wait, patience()));
}

void SaClient::on_call_timer(Call& call) {
  if (call.pausing) return call.done.wanted() ? transmit(call) : finish(call, std::nullopt);

  stats_.counts.add(SaCount::timeouts);
  window_.on_overload();
  call.lost_try = true;
  if (call.request.optional) return finish(call, std::nullopt);
  const bool last_try = ++call.timeouts > settings_.retries || health_ == SaHealth::silent;
  if (!last_try && call.done.wanted()) return transmit(call);

  if (last_try && last_answer_ <= call.first_sent) {
    set_health(SaHealth::silent);
    quiet_until_ = scheduler_.now() + silence_backoff_.next(scheduler_);
  }
  finish(call, std::nullopt);
}

void SaClient::receive(Bytes bytes, Lid sender) {
  const std::optional<SaMessage> message = SaMessage::parse(bytes);
  if (!message) return stats_.drops.add(SaDrop::malformed);
  if (!port_.active() || sender != port_.sm_lid) return stats_.drops.add(SaDrop::wrong_sender);
  if (message->header.method == SaMethod::report) return acknowledge_report(*message);

  const auto found = by_transaction_.find(static_cast<uint32_t>(message->header.transaction));
  if (found == by_transaction_.end()) return stats_.drops.add(SaDrop::unexpected);
  Call& call = *found->second;
  if (!answers(*message, call.request)) return stats_.drops.add(SaDrop::malformed);
  if ((static_cast<uint16_t>(message->header.status) & UMAD_STATUS_BUSY) == 0)
    return on_answer(call, *message);
  by_transaction_.erase(found);
  on_busy(call);
}

void SaClient::on_answer(Call& call, const SaMessage& message) {
  last_answer_ = scheduler_.now();
  stats_.counts.add(SaCount::answers);
  stats_.latency.add(last_answer_ - call.first_sent);
  window_.on_answer(last_answer_ - call.first_sent);
  quiet_until_ = {};
  set_health(SaHealth::answering);
  finish(call, message);
}

void SaClient::on_busy(Call& call) {
  stats_.counts.add(SaCount::busy);
  window_.on_overload();
  if (call.request.optional) return finish(call, std::nullopt);

  // The SA has done no work for it, so this uses up time, and none of the tries.
  const Duration longest = kFirstBusyPause * (1U << std::min(call.busy_answers++, 5U));
  const Duration pause = longest / 2 + scheduler_.jitter(longest / 2);
  // Once the SA has been busy for a whole request's time, each further request gets one try.
  const TimePoint since = in_trouble() ? std::min(call.first_sent, health_since_) : call.first_sent;
  const bool out_of_time = scheduler_.now() + pause > since + patience();
  if ((out_of_time || call.busy_answers >= kBusyAnswersToWorry) && last_answer_ <= call.first_sent) {
    set_health(SaHealth::busy);
  }
  if (out_of_time) {
    quiet_until_ = scheduler_.now() + (in_trouble() ? silence_backoff_.next(scheduler_) : pause);
    return finish(call, std::nullopt);
  }
  call.pausing = true;
  call.timer.start(pause);
}

void SaClient::finish(Call& call, const std::optional<SaMessage>& message) {
  const auto done = std::move(call.done);
  const Duration latency = call.in_window ? scheduler_.now() - call.first_sent : Duration{};
  const SaReply reply{message, call.lost_try, latency};
  unlink(call);
  calls_.erase(call.self);
  done(reply);
  pump();
}

void SaClient::expire_queued() {
  // A handler may add and remove calls, so each round looks afresh. It passes over the window at most.
  for (;;) {
    const auto oldest =
        std::ranges::find_if(calls_, [](const Call& call) { return call.queued.has_value(); });
    if (oldest == calls_.end()) return;
    const TimePoint deadline = std::max(oldest->submitted, last_answer_) + patience();
    if (port_.active() && deadline > scheduler_.now())
      return expiry_timer_.start(deadline - scheduler_.now());
    finish(*oldest, std::nullopt);
  }
}

void SaClient::acknowledge_report(const SaMessage& report) {
  stats_.counts.add(SaCount::reports);
  SaHeader header = report.header;
  header.method = response_to(SaMethod::report);
  header.rmpp = false;
  const Bytes notice =
      report.payload.first(std::min(report.payload.size(), SaMessage::kMadSize - SaHeader::kSize));
  link_.send(port_, SaMessage::encode(header, notice), {});
  if (hooks_.on_report && header.attribute == SaAttribute::notice) hooks_.on_report(notice);
}

Duration SaClient::worth_waiting(TimePoint since) const {
  if (in_trouble()) return {};
  return std::max(since, last_answer_) + kBriefWait - scheduler_.now();
}

void SaClient::set_health(SaHealth health) {
  if (health == health_) return;
  health_ = health;
  health_since_ = scheduler_.now();
  if (in_trouble()) {
    silence_backoff_ = {try_time() / 2, try_time() * 4};
    if (!std::exchange(trouble_logged_, true)) {
      log_.warning(Topic::fabric, "{}: the SA at LID {} {}; known paths are still served", port_.id,
                   port_.sm_lid, health == SaHealth::busy ? "is busy" : "does not answer");
    }
    if (hooks_.on_trouble) hooks_.on_trouble();
  } else if (health == SaHealth::answering && std::exchange(trouble_logged_, false)) {
    log_.info(Topic::fabric, "{}: the SA at LID {} answers again", port_.id, port_.sm_lid);
    if (hooks_.on_recovery) hooks_.on_recovery();
  }
}

}  // namespace acmd
