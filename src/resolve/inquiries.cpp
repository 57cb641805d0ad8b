#include "resolve/inquiries.h"

#include <utility>

#include "resolve/outcomes.h"

namespace acmd {
namespace {

// Events can overtake the answer to a probe, but do not keep a question from the SA for ever.
constexpr unsigned kMostProbes = 4;
// What a question has waited before it starts again counts towards its detour, but leaves it this for a probe
// or the map.
constexpr Duration kShortestDetour = 40ms;

const Progress kNoProgress;

// An address or a route that has only just been added may be all that is missing.
bool awaits_ip_stack(const Answer& answer, IpStack& stack) {
  return (answer.failure == Failure::unknown_source || answer.failure == Failure::no_ip_route) &&
         stack.behind();
}

bool under_way(const Question& question, const Need& need) {
  if (need.address) return need.endpoint->names().addresses().asking_since(question.destination).has_value();
  if (need.sa == Need::Sa::shared) return need.endpoint->paths().queries.open(need.query);
  return need.sa == Need::Sa::no && need.features && need.endpoint->port().features().awaited();
}

void count_query(Environment& env, Endpoint& endpoint, Reason reason) {
  endpoint.count(ClientCounter::route_query);
  if (reason != Reason::unknown && reason != Reason::lease_ended && reason != Reason::unchecked &&
      reason != Reason::uncached)
    env.stats.activity.add(Activity::path_doubted);
}

Awaited awaited_for(const Need& need) {
  if (need.address) return Awaited::address;
  if (need.only_probe()) return Awaited::probe;
  return need.features && need.sa == Need::Sa::no ? Awaited::sa_features : Awaited::path;
}

}  // namespace

struct Inquiries::Inquiry {
  Inquiry(Inquiries& all, Question asked)
      : question(std::move(asked)),
        started(all.env_.now()),
        timer(all.env_.scheduler, [this, &all] { all.advance(*this); }) {}

  // Whoever brings news may be in the middle of a change, so the inquiry goes on only from its timer.
  void wake() { timer.start({}); }
  Duration detour_left(TimePoint now) const {
    return std::max(started + kLongestDetour - now, kShortestDetour);
  }

  Question question;
  Waiters<const Answer&> asker{[this] { wake(); }};
  std::list<Inquiry>::iterator self;
  QuestionQuota::Seat seat;  // Empty where it must not wait.
  bool caught_up = false;
  bool background = false;  // Its no-delay question has had its answer.
  Progress progress;
  Awaited awaited = Awaited::turn;
  const Port* port = nullptr;
  TimePoint started;
  Duration address_wait{};
  // What it waits for. Whichever comes first wakes it.
  struct Waits {
    Ticket address;
    Ticket features;
    Ticket probe;
    Ticket news;
    Ticket outage;
    Ticket path;
  } waits;
  Timer timer;
};

Inquiries::Inquiries(Environment& env, const Endpoints& endpoints, QuestionQuota& quota)
    : env_(env),
      endpoints_(endpoints),
      quota_(quota),
      client_stats_(env.scheduler),
      audits_(env, endpoints) {}

Inquiries::~Inquiries() = default;

std::optional<Answer> Inquiries::answer_now(const Question& question) {
  std::optional<Answer> result{std::in_place};
  Answer& answer = *result;
  const Need need = attempt(env_, endpoints_, question, kNoProgress, answer);
  // A no-delay question does wait for a probe, or one that comes less than once a second would never succeed.
  const bool waits = question.no_delay ? need.only_probe()
                                       : need.any() || (!answer.ok() &&
                                                        awaits_ip_stack(answer, endpoints_.names().ip_stack));
  if (!waits && need.any()) go_on_behind(question, need, answer);
  waits ? result.reset() : record(question, need, answer, {});
  return result;
}

void Inquiries::record(const Question& question, const Need& need, const Answer& answer,
                       std::optional<Duration> waited) {
  if (answer.path_cached && answer.ok() && question.asker != Asker::tool) audits_.on_hit(need, answer);
  record_outcome(env_, client_stats_, question, answer, need.endpoint, waited);
}

void Inquiries::go_on_behind(const Question& question, const Need& need, Answer& answer) {
  // A client that polls must not pile up work, nor cause any that is of no use to its next question.
  const bool cacheable = !question.force_sa && need.sa != Need::Sa::uncached;
  if (cacheable && !under_way(question, need) && quota_.has_room(question.requester)) {
    Inquiry& inquiry = admit(question);
    inquiry.background = true;
    wait_for(inquiry, need, answer);
  }
  answer.failure = Failure::not_cached;
  answer.stale = false;
}

Inquiries::Inquiry& Inquiries::admit(const Question& question) {
  Inquiry& inquiry = inquiries_.emplace_back(*this, question);
  inquiry.self = std::prev(inquiries_.end());
  inquiry.seat = quota_.take(question.requester);
  return inquiry;
}

Ticket Inquiries::resolve(const Question& question, std::function<void(const Answer&)> done) {
  Inquiry& inquiry = admit(question);
  client_stats_.note_waiting(question);
  inquiry.wake();
  return inquiry.asker.add(std::move(done));
}

void Inquiries::advance(Inquiry& inquiry) {
  const Question& question = inquiry.question;
  if (!inquiry.background && inquiry.asker.empty()) {
    client_stats_.note_given_up(question, inquiry.awaited);
    inquiries_.erase(inquiry.self);
    return;
  }

  Answer answer;
  const Need need = attempt(env_, endpoints_, question, inquiry.progress, answer);
  if (IpStack& stack = endpoints_.names().ip_stack; !inquiry.caught_up && awaits_ip_stack(answer, stack)) {
    inquiry.caught_up = true;
    stack.catch_up();
    return inquiry.wake();
  }
  // Work in the background costs the SA one answer, as its question would have.
  const bool spent =
      need.sa == Need::Sa::uncached || (need.sa == Need::Sa::shared && inquiry.progress.answered);
  if (!need.any() || (inquiry.background && spent)) return finish(inquiry, need, answer);
  if (question.no_delay && !inquiry.background && !need.only_probe()) {
    inquiry.seat.reset();  // It goes to the work that the question may start.
    go_on_behind(question, need, answer);
    return finish(inquiry, need, answer);
  }
  if (!inquiry.seat) inquiry.seat = quota_.take(question.requester);
  if (inquiry.seat) return wait_for(inquiry, need, answer);
  answer.failure = Failure::over_limit;
  answer.stale = false;
  finish(inquiry, need, answer);
}

void Inquiries::wait_for(Inquiry& inquiry, const Need& need, const Answer& so_far) {
  inquiry.port = &need.endpoint->port();
  inquiry.awaited = awaited_for(need);
  if (need.at_most) inquiry.timer.start(*need.at_most);
  if (need.address) return wait_for_address(inquiry, need, so_far.source);
  inquiry.progress.reason = so_far.reason;
  if (so_far.reason == Reason::qos_unconfirmed) inquiry.progress.lacked_features = true;
  wait_for_path(inquiry, need);
}

void Inquiries::wait_for_address(Inquiry& inquiry, const Need& need, const Address& source) {
  Endpoint& endpoint = *need.endpoint;
  const auto on_address = [this, &inquiry, &endpoint](const AddressResult& result) {
    // A question that has waited out a silent SA does not do so again, only since its address needed
    // confirming.
    Progress& progress = inquiry.progress;
    const bool silent = progress.failed_at && endpoint.port().sa().out();
    // Nor is the SA asked again where the address has stayed.
    const bool told = progress.path && progress.path->result && progress.path->result->conclusive();
    inquiry.address_wait = env_.now() - inquiry.started;
    progress = {.address = Progress::OfAddress{&endpoint, result},
                .path = told ? std::move(progress.path) : nullptr,
                .answered = progress.answered,
                .failed_at = silent ? progress.failed_at : std::nullopt,
                .path_since = silent ? progress.path_since : std::nullopt,
                .detour = inquiry.detour_left(env_.now()),
                .cost_a_request = progress.cost_a_request};
    inquiry.wake();
  };
  const Question& question = inquiry.question;
  if (!under_way(question, need)) endpoint.count(ClientCounter::addr_query);
  if (inquiry.progress.has_request()) inquiry.progress.path.reset();  // Its ticket goes here.
  inquiry.waits = {
      endpoint.names().addresses().ask(question.destination, source, question.requester, on_address)};
}

// The last tickets go only once the next are there, or a look-up that both wait for would end.
void Inquiries::wait_for_path(Inquiry& inquiry, const Need& need) {
  const Question& question = inquiry.question;
  Progress& progress = inquiry.progress;
  Endpoint& endpoint = *need.endpoint;
  Port& port = endpoint.port();
  const TimePoint since = progress.path_since.value_or(env_.now());
  progress.path_since = since;
  if (!progress.asked_sa && (need.sa != Need::Sa::no || need.features)) progress.asked_sa = env_.now();
  progress.cost_a_request = progress.cost_a_request || progress.asked_sa;
  const auto wake = [&inquiry] { inquiry.wake(); };

  // Only these two would be at the SA with no daemon. The others keep to the window, which spares it.
  const bool urgent = question.asker == Asker::kernel || question.asker == Asker::librdmacm;

  Inquiry::Waits next;
  if (need.until_outage) next.outage = port.outage().await(wake);
  if (need.news) next.news = endpoint.paths().news.add(wake);
  if (need.features) {
    next.features = port.features().confirm(
        [this, &inquiry, &port] {
          inquiry.progress.failed_at =
              port.features().unanswered() ? std::optional{env_.now()} : std::nullopt;
          inquiry.progress.features_of = &port;
          inquiry.wake();
        },
        urgent, env_.path_lease() ? since - *env_.path_lease() : TimePoint{});
  }
  if (need.probe) {
    next.probe = port.prober().ask(*need.probe, need.probe_sl, question.requester,
                                   [&inquiry, place = *need.probe](bool answered) {
                                     if (!answered || ++inquiry.progress.probes > kMostProbes)
                                       inquiry.progress.silent = place;
                                     inquiry.wake();
                                   });
  }
  const bool asking = progress.has_request();
  if (need.sa == Need::Sa::no) {
    if (asking) progress.path.reset();
  } else if (asking && progress.path_for(&endpoint, need.query) != nullptr &&
             (!progress.path->of_other_service || port.features().last_without_qos())) {
    next.path = std::move(inquiry.waits.path);
  } else {
    next.path = ask_sa(inquiry, need, urgent ? std::optional{since + progress.detour} : std::nullopt);
  }
  inquiry.waits = std::move(next);
}

Ticket Inquiries::ask_sa(Inquiry& inquiry, const Need& need, std::optional<TimePoint> send_by) {
  Endpoint& endpoint = *need.endpoint;
  Progress& progress = inquiry.progress;
  progress.path = std::make_unique<Progress::OfPath>(
      Progress::OfPath{&endpoint, need.query, progress.path_since.value()});
  const auto on_path = [this, &inquiry, &progress](const PathResult& result) {
    progress.failed_at = result.failure == Failure::sa_silent ? std::optional{env_.now()} : std::nullopt;
    progress.path->result = result;
    progress.path->came = env_.now();
    ++progress.results;
    progress.answered = progress.answered || result.conclusive();
    inquiry.wake();
  };
  if (!need.joins) count_query(env_, endpoint, progress.reason);
  if (need.sa == Need::Sa::uncached)
    return audits_.ask_uncached(endpoint, need.query, inquiry.question, send_by, on_path);
  EndpointPaths& paths = endpoint.paths();
  if (!need.joins) paths.table.note_miss(need.query, /*others_waiting=*/paths.queries.size() > 0);
  progress.path->of_other_service = need.joins && need.joins != QosFields::of(need.query.constraints);
  return paths.queries.ask(need.query, {inquiry.question.requester, send_by, need.sharing}, on_path);
}

void Inquiries::finish(Inquiry& inquiry, const Need& need, Answer& answer) {
  inquiry.seat.reset();
  answer.address_wait = inquiry.address_wait;
  answer.path_wait = env_.now() - inquiry.progress.path_since.value_or(env_.now());
  const bool waited = inquiry.awaited != Awaited::turn;
  if (!inquiry.background)
    record(inquiry.question, need, answer,
           waited ? std::optional{env_.now() - inquiry.started} : std::nullopt);
  inquiry.asker.notify(answer);
  inquiries_.erase(inquiry.self);
}

void Inquiries::each_pending(const std::function<void(const PendingQuestion&)>& visit) const {
  for (const Inquiry& inquiry : inquiries_) {
    visit({Origin::of(inquiry.question), inquiry.question.destination,
           inquiry.port == nullptr ? std::nullopt : std::optional{inquiry.port->info().id}, inquiry.awaited,
           env_.now() - inquiry.started});
  }
}

void Inquiries::on_disruption(const Port& port) {
  audits_.on_disruption(port);
  for (Inquiry& inquiry : inquiries_) {
    if (inquiry.port != &port) continue;
    inquiry.port = nullptr;
    inquiry.progress = {.detour = inquiry.detour_left(env_.now()),
                        .cost_a_request = inquiry.progress.cost_a_request};
    inquiry.waits = {};
    inquiry.wake();
  }
}

}  // namespace acmd
