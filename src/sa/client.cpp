#include "sa/client.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

// Above the time that a full queue takes at a healthy SA, so that a crowd does not ask everything twice.
constexpr Duration kLeastWait = 200ms;
// An answer is overdue after twice the round trip, or this much more than it. So the silence of an SA that
// took 5 s is still noticed before the kernel's request ends.
constexpr Duration kLongestMargin = 3s;
constexpr unsigned kRoundsUntilOut = 4;
// While the SA is silent, a new request need not sit out a long pause: the SA may be back.
constexpr Duration kDemandSpacing = 1s;
// Between two tries while a program waits for a silent SA. The kernel would repeat each of its requests at a
// tenth of the caller's time-out (send_mad() in core/sa_query.c), which is 100 ms to 1 s.
constexpr Duration kUrgentSpacing = 500ms;
// Those who wait longer than this have longer time-outs, and get half as much again.
constexpr Duration kShortTimeout = 1400ms;
constexpr Duration kDeadSpacing = 100ms;
constexpr Duration kRoundTripMemory = 5min;
constexpr Duration kCrowdMemory = 10s;
constexpr unsigned kLossesInCrowd = 3;
constexpr uint64_t kTriesPerAnswerInCrowd = 3;
// A queue for a slow SA is worth its wait. Once a request has used up its tries, one this long is not.
constexpr Duration kLongLossyQueue = 40s;

// OpenSM answers what has been in its queue for up to 10 s (max_msg_fifo_timeout).
constexpr Duration kPatientTry = 15s;
constexpr Duration kBriefTry = 1s;

constexpr size_t kOptionalTries = 3;
// An optional request may never be answered, so it counts against a hard limit only for this long.
constexpr Duration kOptionalHold = 250ms;
constexpr unsigned kTurnsBeforeBackground = 8;

bool answers(const SaMessage& message, const SaTries::Try& request) {
  const SaHeader& header = message.header;
  if (header.method != response_to(request.method)) return false;
  if (request.method == SaMethod::get_multi) return true;  // Path records, unless it is refused.
  if (header.attribute != request.attribute) return false;
  return header.status != SaStatus::ok || request.method == SaMethod::get_table ||
         message.payload.size() >= request.record_size;
}

// Where no SA listens, its host's kernel answers in this way. It ignores tables and MultiPathRecords, so for
// those the status comes from a living SA, and means what it says.
bool says_dead(const SaHeader& header) {
  return header.status == SaStatus::attribute_unsupported &&
         header.method != response_to(SaMethod::get_table) &&
         header.method != response_to(SaMethod::get_multi);
}

}  // namespace

// What a ticket holds.
struct SaClient::Interest {
  Interest(SaClient& owner, Call& asked, Handler on_reply)
      : client(owner), call(&asked), handler(std::move(on_reply)) {}
  Interest(const Interest&) = delete;
  Interest& operator=(const Interest&) = delete;
  ~Interest() {
    if (call != nullptr) client.withdraw(*call);
  }

  SaClient& client;
  Call* call;  // Null once the call has ended, as it does with the client.
  Handler handler;
};

struct SaClient::Call {
  Call(uint64_t number, SaRequest asked) : id(number), request(std::move(asked)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (const auto held = interest.lock()) held->call = nullptr;
  }

  QueueClass queue_class() const {
    if (request.optional) return kOptional;
    return request.background ? kBackground : kForeground;
  }

  uint64_t id;
  SaRequest request;
  std::weak_ptr<Interest> interest;
  Calls::iterator self;
  std::optional<FairQueue<Call*>::Place> queued;
  unsigned tries = 0;       // To the present SM.
  unsigned unanswered = 0;  // To any.
  bool refused = false;     // Its latest try got BUSY.
  uint64_t last_serial = 0;
  Counters<SaCount> counts_before;  // The port's, as it left the queue.
  TimePoint submitted;
  TimePoint first_sent;
  TimePoint last_sent;
  TimePoint try_ends;  // From then on, the link would drop the answer to its latest try.
  TimePoint deadline;  // Once it is sent. Being sent to a silent SA gains it no time.
};

SaClient::SaClient(Scheduler& scheduler, Log& log, SaLink& link, PortInfo port, const SaSettings& settings,
                   Hooks hooks)
    : scheduler_(scheduler),
      log_(log),
      link_(link),
      port_(std::move(port)),
      hooks_(std::move(hooks)),
      next_serial_(uint64_t{static_cast<uint32_t>(scheduler.random())} + 1),
      silence_backoff_({}, {}),
      health_since_(scheduler.now()),
      timer_(scheduler, [this] { on_timer(); }) {
  configure(settings);
}

SaClient::~SaClient() = default;

void SaClient::configure(const SaSettings& settings) {
  settings_ = settings;
  window_.fix(settings.depth);
  if (timer_.running()) timer_.start({});
}

void SaClient::set_port(const PortInfo& port, PortEvent event) {
  const bool same_sm = event == PortEvent::changed && port.active() == port_.active() &&
                       port.sm_lid == port_.sm_lid && port.lid == port_.lid && port.gid == port_.gid;
  if (port_.sm_lid && port.sm_lid != port_.sm_lid) last_sm_lid_ = port_.sm_lid;
  port_ = port;
  if (same_sm) return;

  // The new SM gets the whole time-out for each request.
  for (Call& call : waiting_) call.submitted = scheduler_.now();
  std::erase_if(flying_, [](const Call& call) { return call.interest.expired(); });
  while (!flying_.empty()) {
    Call& call = flying_.front();
    call.tries = 0;
    waiting_.splice(waiting_.end(), flying_, call.self);
    enqueue(call);
  }
  crowded_until_ = {};
  window_.restart();
  tries_.start_over(next_serial_);
  round_trip_ = {};
  round_ends_.reset();
  silent_rounds_ = 0;
  busy_in_round_ = false;
  set_health(SaHealth::untried);
  if (!waiting_.empty()) timer_.start({});
}

Ticket SaClient::send(SaRequest request, Handler handler) {
  const TimePoint now = scheduler_.now();
  if (waiting_.empty() && flying_.empty()) {
    if (now - last_answer_ > 1s) window_.restart();
    if (now - last_answer_ > kRoundTripMemory) round_trip_ = {};
    // Losses that lie far apart do not add up to an outage.
    if (!out() && now - last_sent_ > answer_wait() + 1s) {
      round_ends_.reset();
      silent_rounds_ = 0;
    }
  }
  Call& call = waiting_.emplace_back(next_call_++, std::move(request));
  call.self = std::prev(waiting_.end());
  enqueue(call);
  auto interest = std::make_shared<Interest>(*this, call, std::move(handler));
  call.interest = interest;
  new_demand_ = new_demand_ || !call.request.optional;
  pump();
  return Ticket{std::move(interest)};
}

void SaClient::hasten(const void* owner, TimePoint send_by) {
  for (Calls* calls : {&flying_, &waiting_}) {
    for (Call& call : *calls) {
      std::optional<TimePoint>& due = call.request.send_by;
      if (call.request.owner != owner || call.interest.expired() || (due && *due <= send_by)) continue;
      if (call.queued && due) send_by_.erase(send_by_.find(*due));
      if (call.queued) send_by_.insert(send_by);
      due = send_by;
      if (round_ends_ && in_doubt())
        round_ends_ = std::min(*round_ends_, std::max(send_by, last_sent_ + kUrgentSpacing));
      return pump();
    }
  }
}

Duration SaClient::least_wait() const { return std::min(kLeastWait, timeout() / (kRoundsUntilOut + 2)); }

Duration SaClient::answer_wait() const {
  return std::max(least_wait(), std::min(round_trip_ + std::min(round_trip_, kLongestMargin), timeout()));
}

Duration SaClient::next_round() {
  if (const std::optional<Duration> waited = out() ? shortest_urgent_wait() : std::nullopt)
    return (*waited < kShortTimeout ? kUrgentSpacing : kUrgentSpacing * 3 / 2) -
           scheduler_.jitter(kUrgentSpacing / 10);
  if (out()) return silence_backoff_.next(scheduler_);
  // Two rounds pass between repeats, and once an answer is overdue those come at the urgent pace.
  Duration wait = answer_wait();
  if (in_doubt()) wait = std::min(wait, shortest_urgent_wait() ? kUrgentSpacing * 3 / 5 : try_time() * 3 / 4);
  // Hosts whose requests were dropped together must not try again together.
  return wait + scheduler_.jitter(wait / 4);
}

bool SaClient::demanded() const { return new_demand_ && scheduler_.now() >= last_sent_ + kDemandSpacing; }

bool SaClient::may_pass_window() const {
  return !settings_.depth && scheduler_.now() >= crowded_until_ && tries_.load() < SaTries::kMostPatient;
}

std::optional<Duration> SaClient::shortest_urgent_wait() const {
  if (!send_by_.empty()) return Duration{};
  std::optional<TimePoint> latest;
  for (const Call& call : flying_) {
    if (call.request.send_by && !call.interest.expired())
      latest = std::max(latest.value_or(call.first_sent), call.first_sent);
  }
  return latest ? std::optional{scheduler_.now() - *latest} : std::nullopt;
}

// Mere lateness is no reason to send a request again, as the SA may be slow. Being overtaken is, and so is a
// try that can no longer be answered.
bool SaClient::missed(const Call& call) const {
  return !call.request.optional &&
         (call.refused || call.last_serial < answered_serial_ || scheduler_.now() >= call.try_ends);
}

TimePoint SaClient::resend_time(const Call& call) const {
  // The kernel does not back off, so a program would wait longer than with no daemon.
  const bool backs_off = !call.request.send_by || scheduler_.now() < crowded_until_;
  const unsigned doublings =
      backs_off ? std::clamp(call.tries, kRoundsUntilOut, kRoundsUntilOut + 4) - kRoundsUntilOut : 0;
  return call.last_sent + std::min(answer_wait() * 5 / 4 * (1U << doublings), try_time());
}

TimePoint SaClient::queue_deadline(const Call& call) const {
  return std::max(call.submitted, last_answer_) + timeout();
}

void SaClient::enqueue(Call& call) {
  call.submitted = scheduler_.now();
  call.queued = queues_[call.queue_class()].push(call.request.requester, &call);
  if (call.request.send_by) send_by_.insert(*call.request.send_by);
}

void SaClient::dequeued(Call& call) {
  if (call.request.send_by) send_by_.erase(send_by_.find(*call.request.send_by));
  call.queued.reset();
}

// A request that is at the SA keeps its place in the window until it would be sent again.
void SaClient::withdraw(Call& call) {
  if (!call.queued) return;
  remove(call);
  if (waiting_.empty() && flying_.empty()) timer_.stop();
}

void SaClient::remove(Call& call) {
  Calls& calls = call.queued ? waiting_ : flying_;
  if (call.queued) {
    queues_[call.queue_class()].erase(*call.queued);
    dequeued(call);
  }
  calls.erase(call.self);
}

void SaClient::fail(Call& call) {
  const auto interest = call.interest.lock();
  const SaReply reply{.lost_try = call.unanswered > 0,
                      .latency = call.queued ? Duration{} : scheduler_.now() - call.first_sent};
  remove(call);
  if (interest) interest->handler(reply);
}

void SaClient::fail_all(const std::function<bool(const Call&)>& which) {
  // Handlers add and withdraw calls, so all are taken out before the first one runs.
  std::vector<std::pair<std::weak_ptr<Interest>, bool>> failed;
  for (Calls* calls : {&flying_, &waiting_}) {
    for (auto next = calls->begin(); next != calls->end();) {
      Call& call = *next++;
      if (!which(call)) continue;
      failed.emplace_back(call.interest, call.unanswered > 0);
      remove(call);
    }
  }
  for (const auto& [weak, lost_try] : failed) {
    if (const auto interest = weak.lock()) interest->handler({.lost_try = lost_try});
  }
}

// The answers may have been waiting all the while, so each wait starts anew.
void SaClient::discount_stall() {
  if (std::exchange(resumed_, scheduler_.resumed()) == scheduler_.resumed()) return;
  for (Call& call : waiting_) call.submitted = std::max(call.submitted, resumed_);
  for (Call& call : flying_) {
    call.first_sent = std::max(call.first_sent, resumed_);
    call.deadline = std::max(call.deadline, resumed_ + timeout());
  }
  tries_.keep_until(resumed_ + kLeastWait);
  if (round_ends_) round_ends_ = std::max(*round_ends_, resumed_ + kLeastWait);
}

// Calls no handler and no hook.
void SaClient::pump() {
  const TimePoint now = scheduler_.now();
  discount_stall();
  tries_.expire(now);
  paced_until_ = TimePoint::max();
  watch_for_crowd();
  while (port_.active() && ((in_doubt() ? send_while_in_doubt() : send_next()) || send_overdue())) {
  }
  if (waiting_.empty())
    absl::erase_if(user_pacers_, [now](const auto& entry) { return entry.second.rested(now); });
  set_timer();
}

bool SaClient::send_next() {
  const TimePoint now = scheduler_.now();
  size_t at_sa = 0;
  Call* again = nullptr;
  for (Call& call : flying_) {
    if (call.request.optional) {
      if (settings_.depth && now < call.last_sent + kOptionalHold) ++at_sa;
    } else if (!missed(call) || now < resend_time(call)) {
      ++at_sa;
    } else if (call.interest.expired()) {
      remove(call);
      return true;
    } else if (again == nullptr) {
      again = &call;
    }
  }
  if (at_sa >= window_.size() || tries_.load() >= SaTries::kMostOrdinary) return false;

  Call* call = again;
  if (call != nullptr && !call->refused) {
    stats_.counts.add(SaCount::timeouts);
    window_.on_overload();
  }
  if (call == nullptr && tries_.count(SaTries::Kind::optional) < kOptionalTries) call = pop(kOptional);
  if (call == nullptr) call = pop_ordinary();
  if (call != nullptr) transmit(*call);
  return call != nullptr;
}

bool SaClient::send_overdue() {
  if (!may_pass_window()) return false;
  const TimePoint now = scheduler_.now();
  // The window may be full of lost requests.
  const bool overdue = (!send_by_.empty() && *send_by_.begin() <= now) || demanded();
  Call* call = overdue ? pop(kForeground) : nullptr;
  if (call == nullptr && !in_doubt()) {
    const auto lost = std::ranges::find_if(flying_, [&](const Call& other) {
      return other.request.send_by && missed(other) && now >= resend_time(other) && !other.interest.expired();
    });
    if (lost != flying_.end()) call = &*lost;
  }
  if (call != nullptr) transmit(*call);
  return call != nullptr;
}

bool SaClient::send_while_in_doubt() {
  if ((round_ends_ && !demanded()) || tries_.load() >= SaTries::kMost) return false;

  std::erase_if(flying_, [](const Call& call) { return !call.request.optional && call.interest.expired(); });
  // A new request tells as much as a repeated one, and is no wasted work for an SA that is only slow.
  const auto ordinary =
      std::ranges::count(flying_, false, [](const Call& call) { return call.request.optional; });
  Call* call = std::cmp_less(ordinary, settings_.depth.value_or(SaTries::kMost)) ? pop_ordinary() : nullptr;
  if (call == nullptr) {
    for (Call& other : flying_) {
      if (!other.request.optional && (call == nullptr || other.last_serial < call->last_serial))
        call = &other;
    }
  }
  if (call == nullptr && tries_.count(SaTries::Kind::optional) < kOptionalTries) call = pop(kOptional);
  if (call == nullptr) return false;
  // Until the SA is out, the round goes on, or a trickle of new requests would hide its silence.
  if (out()) round_ends_.reset();
  transmit(*call);
  return true;
}

SaClient::Call* SaClient::pop(QueueClass queue_class) {
  const TimePoint now = scheduler_.now();
  const auto within_pace = [&](Requester requester) {
    const auto pacer = user_pacers_.find(requester);
    if (pacer == user_pacers_.end()) return true;
    const Duration delay = pacer->second.delay(kUserPace, now);
    if (delay > Duration::zero()) paced_until_ = std::min(paced_until_, now + delay);
    return delay <= Duration::zero();
  };
  Call* const call = queues_[queue_class].pop_if(within_pace).value_or(nullptr);
  if (call == nullptr) return nullptr;

  const Requester requester = call->request.requester;
  if (requester.kind == Requester::Kind::user || requester.kind == Requester::Kind::tcp_client) {
    user_pacers_[requester].count(kUserPace, now);
  }
  dequeued(*call);
  call->first_sent = now;
  call->counts_before = stats_.counts;
  call->deadline = in_doubt() ? queue_deadline(*call) : now + timeout();
  flying_.splice(flying_.end(), waiting_, call->self);
  return call;
}

SaClient::Call* SaClient::pop_ordinary() {
  const bool background_waits =
      !queues_[kBackground].empty() && std::ranges::count(flying_, kBackground, &Call::queue_class) == 0;
  if (!background_waits) return pop(kForeground);
  if (background_passed_over_ < kTurnsBeforeBackground) {
    if (Call* const call = pop(kForeground)) {
      ++background_passed_over_;
      return call;
    }
  }
  background_passed_over_ = 0;
  Call* const call = pop(kBackground);
  return call != nullptr ? call : pop(kForeground);
}

void SaClient::transmit(Call& call) {
  const SaRequest& request = call.request;
  const TimePoint now = scheduler_.now();
  stats_.counts.add(SaCount::requests);
  if (call.tries++ > 0) stats_.counts.add(SaCount::retries);
  if (call.tries == 1 && request.on_sent) request.on_sent();
  ++call.unanswered;
  call.refused = false;
  call.last_serial = next_serial_++;
  call.last_sent = now;

  auto kind = SaTries::Kind::optional;
  Duration lifetime = timeout();
  if (!request.optional) {
    last_sent_ = now;
    new_demand_ = false;
    if (!round_ends_) round_ends_ = now + next_round();
    if (in_doubt() && request.send_by && call.tries == 1)
      round_ends_ = std::min(*round_ends_, now + kUrgentSpacing);

    kind = tries_.load() < SaTries::kMostPatient ? SaTries::Kind::patient : SaTries::Kind::brief;
    lifetime = kind == SaTries::Kind::patient
                   ? std::max(lifetime, kPatientTry)
                   : std::min(lifetime, std::max({kBriefTry, 2 * answer_wait(), 2 * (*round_ends_ - now)}));
  }
  call.try_ends = now + lifetime;
  tries_.add({call.last_serial, call.id, kind, now, now + lifetime, request.method, request.attribute,
              request.record.size(), request.on_late});
  const SaHeader header{.method = request.method,
                        .transaction = static_cast<uint32_t>(call.last_serial),
                        .attribute = request.attribute,
                        .mask = request.mask,
                        .rmpp = request.method == SaMethod::get_multi};
  link_.send(port_, SaMessage::encode(header, request.record), lifetime);
}

void SaClient::set_timer() {
  if (waiting_.empty() && flying_.empty()) return timer_.stop();
  if (!port_.active()) return timer_.start({});

  const TimePoint now = scheduler_.now();
  // These must be acted on even where they have passed.
  TimePoint next = round_ends_.value_or(TimePoint::max());
  if (!waiting_.empty()) next = std::min(next, queue_deadline(waiting_.front()));
  for (const Call& call : flying_) next = std::min(next, call.deadline);

  // These only lift a bar to sending.
  const auto consider = [&](TimePoint time) {
    if (time > now) next = std::min(next, time);
  };
  consider(paced_until_);
  if (!send_by_.empty()) consider(std::max(*send_by_.begin(), crowded_until_));
  consider(tries_.next_expiry());
  if (new_demand_) consider(last_sent_ + kDemandSpacing);
  for (const Call& call : flying_) {
    if (call.request.optional && settings_.depth) consider(call.last_sent + kOptionalHold);
    if (missed(call)) consider(resend_time(call));
  }
  // Waking too early does no harm, and spares moving the timer for every answer.
  timer_.start_within(std::max(next - now, Duration{}));
}

void SaClient::on_timer() {
  const TimePoint now = scheduler_.now();
  if (!port_.active()) {
    fail_all([](const Call&) { return true; });
    return pump();
  }
  discount_stall();
  if (round_ends_ && *round_ends_ <= now) on_silent_round();

  // A handler may add and remove calls, so each turn looks afresh.
  while (!flying_.empty()) {
    Call& call = *std::ranges::min_element(flying_, {}, &Call::deadline);
    if (call.deadline > now) break;
    if (!call.request.optional) {
      // The rounds of an SA that was slow are so long that too few may have passed.
      const bool unheard =
          !out() && (in_doubt() || (last_answer_ <= call.first_sent && now - call.first_sent >= timeout()));
      fail(call);
      if (unheard) set_health(SaHealth::silent, "does not answer");
      fail_all([now](const Call& other) { return other.queued && now - other.submitted >= kLongLossyQueue; });
      continue;
    }
    // The SA ignores this kind, so those behind it would wait as long, a few at a time.
    stats_.counts.add(SaCount::timeouts);
    fail_all(
        [id = call.id, method = call.request.method, attribute = call.request.attribute](const Call& other) {
          return other.id == id || (other.queued && other.request.optional &&
                                    other.request.method == method && other.request.attribute == attribute);
        });
  }
  while (!waiting_.empty() && queue_deadline(waiting_.front()) <= now) {
    fail(waiting_.front());
  }
  pump();
}

void SaClient::on_silent_round() {
  round_ends_.reset();
  const bool busy = std::exchange(busy_in_round_, false);
  if (!busy && silent_rounds_ == 0 && out()) return;  // It was only the pause after a dead SA's answer.
  if (!busy) stats_.counts.add(SaCount::timeouts);
  window_.on_overload();
  ++silent_rounds_;
  // After the first repeat, every other round passes without one: the SA may only be slow.
  if (!out() && !busy && silent_rounds_ % 2 == 0) round_ends_ = scheduler_.now() + next_round();
  if (silent_rounds_ < kRoundsUntilOut && !out()) return;
  set_health(busy ? SaHealth::busy : SaHealth::silent, busy ? "is busy" : "does not answer");
}

// A short outage loses all requests once, and a bad cable some of them again. More than a window of them that
// are lost time after time, while few others are answered, show an SA whose queue is full, as when all hosts
// of a job pass their windows at once. They go back into the queue, which is the shorter way then.
void SaClient::watch_for_crowd() {
  const TimePoint now = scheduler_.now();
  if (now < crowded_until_ && !waiting_.empty()) crowded_until_ = now + kCrowdMemory;
  if (flying_.size() <= SaWindow::kLargest) return;
  const auto lost = [&](const Call& call) {
    const auto since = [&](SaCount count) { return stats_.counts[count] - call.counts_before[count]; };
    return call.tries >= kLossesInCrowd && missed(call) && now >= resend_time(call) &&
           since(SaCount::requests) > kTriesPerAnswerInCrowd * since(SaCount::answers);
  };
  if (std::cmp_less_equal(std::ranges::count_if(flying_, lost), SaWindow::kLargest)) return;
  crowded_until_ = now + kCrowdMemory;
  for (auto next = flying_.begin(); next != flying_.end();) {
    Call& call = *next++;
    if (!missed(call) || call.interest.expired()) continue;
    waiting_.splice(waiting_.end(), flying_, call.self);
    enqueue(call);
  }
}

void SaClient::receive(Bytes bytes, Lid sender) {
  const std::optional<SaMessage> message = SaMessage::parse(bytes);
  if (!message) return stats_.drops.add(SaDrop::malformed);
  const SaHeader& header = message->header;
  const bool from_sa = port_.active() && sender == port_.sm_lid;
  // A report only casts doubt, and the next SM would not repeat it.
  if (header.method == SaMethod::report && sender && (sender == port_.sm_lid || sender == last_sm_lid_))
    return take_report(*message, /*acknowledge=*/from_sa);
  if (!from_sa) return stats_.drops.add(SaDrop::wrong_sender);

  discount_stall();
  const auto answered = tries_.find(static_cast<uint32_t>(header.transaction));
  if (!answered) return stats_.drops.add(SaDrop::unexpected);
  const auto found = std::ranges::find(flying_, answered->call, &Call::id);
  // Without its call, a late answer still shows how slow the SA is.
  Call* const call = found == flying_.end() ? nullptr : &*found;
  if (!answers(*message, *answered)) return stats_.drops.add(SaDrop::malformed);

  tries_.remove(answered->serial);
  if (tries_.went_to_old_sm(*answered)) {
    stats_.drops.add(SaDrop::unexpected);
    // It may be the old SM's last word, but just as well a sign that the SA is not out.
    if (!says_dead(header) && header.status != SaStatus::busy && !out()) silent_rounds_ = 0;
    // It is too old to be served, but newer than what is kept for an outage.
    if (header.status == SaStatus::ok && answered->on_late)
      answered->on_late({.message = message, .sent = answered->sent});
  } else {
    if (call != nullptr) --call->unanswered;
    dead_until_ = says_dead(header) ? answered->sent + kDemandSpacing : TimePoint{};
    if (says_dead(header)) {
      on_dead(*answered);
    } else if ((static_cast<uint16_t>(header.status) & UMAD_STATUS_BUSY) != 0) {
      on_busy(call);
    } else {
      on_answer(*answered, call, *message);
    }
  }
  pump();
}

void SaClient::on_answer(const SaTries::Try& answered, Call* call, const SaMessage& message) {
  const TimePoint now = last_answer_ = scheduler_.now();
  stats_.counts.add(SaCount::answers);
  answered_serial_ = std::max(answered_serial_, answered.serial);
  const bool timed = answered.sent >= resumed_;
  if (timed && answered.kind != SaTries::Kind::optional) {
    const Duration round_trip = now - answered.sent;
    round_trip_ = std::max(round_trip, (round_trip_ + round_trip) / 2);
    window_.on_answer(round_trip);
  }

  std::weak_ptr<Interest> asker;
  SaReply reply{.message = message, .sent = answered.sent};
  if (call != nullptr) {
    asker = call->interest;
    reply.lost_try = call->unanswered > 0;
    reply.latency = now - call->first_sent;
    stats_.latency.add(reply.latency);
    if (timed) stats_.recent.add(now - answered.sent, now);
    remove(*call);
  }

  for (Call& other : flying_) other.deadline = other.first_sent + timeout();
  silent_rounds_ = 0;
  busy_in_round_ = false;
  round_ends_.reset();
  set_health(SaHealth::answering);
  for (const Call& other : flying_) {
    if (other.request.optional || missed(other)) continue;
    // The SA answers in turn, so the oldest is due first.
    const TimePoint due = std::max(other.last_sent + next_round(), now + least_wait());
    round_ends_ = std::min(round_ends_.value_or(due), due);
  }
  if (const auto interest = asker.lock()) return interest->handler(reply);
  if (answered.on_late) answered.on_late(reply);
}

// The round goes on, as the SA has done no work.
void SaClient::on_busy(Call* call) {
  stats_.counts.add(SaCount::busy);
  window_.on_overload();
  crowded_until_ = scheduler_.now() + kCrowdMemory;
  if (call == nullptr) return;
  if (call->request.optional) return fail(*call);
  call->refused = busy_in_round_ = true;
}

void SaClient::on_dead(const SaTries::Try& answered) {
  if (answered.serial < answered_serial_) return;  // It has come to life since.
  silent_rounds_ = 0;
  busy_in_round_ = false;
  round_ends_ = scheduler_.now() + kDeadSpacing;
  const uint64_t first_new = next_call_;
  set_health(SaHealth::silent, "is not running");
  // A word that was long on its way says nothing of the SA since.
  fail_all([first_new, until = answered.sent + kLeastWait](const Call& call) {
    return call.id < first_new && (call.queued ? call.submitted : call.last_sent) < until;
  });
}

void SaClient::take_report(const SaMessage& report, bool acknowledge) {
  stats_.counts.add(SaCount::reports);
  SaHeader header = report.header;
  header.method = response_to(SaMethod::report);
  header.rmpp = false;
  const Bytes notice =
      report.payload.first(std::min(report.payload.size(), SaMessage::kMadSize - SaHeader::kSize));
  if (acknowledge) link_.send(port_, SaMessage::encode(header, notice), {});
  if (hooks_.on_report && header.attribute == SaAttribute::notice) hooks_.on_report(notice);
}

void SaClient::set_health(SaHealth health, std::string_view error) {
  if (health == health_) return;
  const bool was_out = out();
  health_ = health;
  health_since_ = scheduler_.now();
  if (out()) {
    if (was_out) return;
    silence_backoff_ = {std::min<Duration>(2s, try_time()), try_time() * 2};
    if (!std::exchange(error_logged_, true)) {
      log_.warning(Topic::fabric,
                   "{}: the SA at LID {} {}; known paths are served while their destinations answer",
                   port_.id, port_.sm_lid, error);
    }
    if (hooks_.on_error) hooks_.on_error();
  } else if (health == SaHealth::answering && std::exchange(error_logged_, false)) {
    log_.info(Topic::fabric, "{}: the SA at LID {} answers again", port_.id, port_.sm_lid);
    if (hooks_.on_recovery) hooks_.on_recovery();
  }
}

}  // namespace acmd
