#include "resolve/inquiries.h"

#include <utility>

#include "resolve/hit.h"
#include "resolve/outcomes.h"

namespace acmd {
namespace {

// An address or a route that has only just been added may be all that is missing.
bool awaits_ip_stack(const Answer& answer, IpStack& stack) {
  return (answer.failure == Failure::unknown_source || answer.failure == Failure::no_ip_route) &&
         stack.behind();
}

bool under_way(const Question& question, const Need& need) {
  switch (need.kind) {
    case Need::Kind::sa_features: return need.endpoint->port().features().awaited();
    case Need::Kind::address: return asking_since(*need.endpoint, question).has_value();
    case Need::Kind::path: return need.endpoint->paths().awaited(need.query);
    default: return false;
  }
}

// A question that has waited out a silent SA does not do so again, only since its address needed confirming.
std::optional<Progress::OfPath> lasting_silence(const Progress& progress, Endpoint& endpoint) {
  const bool silent = progress.path && progress.path->result.failure == Failure::sa_silent;
  return silent && endpoint.port().sa().out() ? progress.path : std::nullopt;
}

Awaited awaited_for(Need::Kind kind) {
  if (kind == Need::Kind::address) return Awaited::address;
  return kind == Need::Kind::sa_features ? Awaited::sa_features : Awaited::path;
}

}  // namespace

struct Inquiries::Inquiry {
  Inquiry(Inquiries& all, Question asked)
      : question(std::move(asked)),
        started(all.env_.now()),
        timer(all.env_.scheduler, [this, &all] { all.advance(*this); }) {}

  // Whoever brings news may be in the middle of a change, so the inquiry goes on only from its timer.
  void wake() { timer.start({}); }

  Question question;
  Waiters<const Answer&> asker{[this] { wake(); }};
  std::list<Inquiry>::iterator self;
  bool admitted = false;
  bool caught_up = false;
  bool background = false;  // Its no-delay question has had its answer.
  Progress progress;
  Awaited awaited = Awaited::turn;
  const Port* port = nullptr;
  TimePoint started;
  Duration address_wait{};
  Ticket step;
  Ticket outage;
  Timer timer;
};

Inquiries::Inquiries(Environment& env, const Endpoints& endpoints, QuestionQuota& quota)
    : env_(env),
      endpoints_(endpoints),
      quota_(quota),
      client_stats_(env.scheduler),
      audits_(env, endpoints) {}

Inquiries::~Inquiries() = default;

// In a unity build, the resolver's part of a hit is one of these two functions.
[[gnu::hot, gnu::flatten]] bool Inquiries::hit(const Question& question, Hit& found) {
  if (shut_down_ || (question.asker != Asker::tool && audits_.due())) return false;
  Endpoint* const endpoint = find_hit(env_, endpoints_, question, found);
  if (endpoint != nullptr) record_hit(env_, client_stats_, Origin::of(question), *endpoint);
  return endpoint != nullptr;
}

[[gnu::hot, gnu::flatten]] bool Inquiries::hit(const PathQuery& from_kernel, Hit& found) {
  if (shut_down_ || audits_.due()) return false;
  Endpoint* const endpoint = find_hit(env_, endpoints_, from_kernel, found);
  if (endpoint != nullptr) record_hit(env_, client_stats_, {Asker::kernel, Requester::kernel()}, *endpoint);
  return endpoint != nullptr;
}

[[gnu::flatten]] std::optional<Answer> Inquiries::answer_now(const Question& question) {
  std::optional<Answer> result{std::in_place};
  Answer& answer = *result;
  if (shut_down_) {
    answer.failure = Failure::shutting_down;
    record_outcome(env_, client_stats_, question, answer, nullptr, {});
    return result;
  }
  static constexpr Progress kNone;
  const Need need = attempt(env_, endpoints_, question, kNone, answer);
  const bool waits = need.kind != Need::Kind::nothing;
  if (!question.no_delay &&
      (waits || (!answer.ok() && awaits_ip_stack(answer, endpoints_.names().ip_stack)))) {
    result.reset();
    return result;
  }
  if (waits) go_on_behind(question, need, answer);
  if (answer.path_cached && answer.ok() && question.asker != Asker::tool) audits_.on_hit(need, answer);
  record_outcome(env_, client_stats_, question, answer, need.endpoint, {});
  return result;
}

[[gnu::noinline]] void Inquiries::go_on_behind(const Question& question, const Need& need, Answer& answer) {
  answer.failure = Failure::not_cached;
  answer.stale = false;
  // A client that polls must not pile up work, nor cause any that is of no use to its next question.
  const bool cacheable =
      !question.force_sa && need.kind != Need::Kind::uncached_path && need.kind != Need::Kind::observed_path;
  if (!cacheable || under_way(question, need) || !quota_.take(question.requester)) return;
  Inquiry& inquiry = admit(question);
  inquiry.admitted = inquiry.background = true;
  wait_for(inquiry, need, answer.source);
}

Inquiries::Inquiry& Inquiries::admit(const Question& question) {
  Inquiry& inquiry = inquiries_.emplace_back(*this, question);
  inquiry.self = std::prev(inquiries_.end());
  return inquiry;
}

Ticket Inquiries::resolve(const Question& question, std::function<void(const Answer&)> done) {
  Inquiry& inquiry = admit(question);
  inquiry.admitted = quota_.take(question.requester);
  client_stats_.note_waiting(question);
  inquiry.wake();
  return inquiry.asker.add(std::move(done));
}

void Inquiries::advance(Inquiry& inquiry) {
  const Question& question = inquiry.question;
  if (!inquiry.background) {
    if (inquiry.asker.empty()) {
      client_stats_.note_given_up(question, inquiry.awaited);
      return remove(inquiry);
    }
    if (question.no_delay) {
      // Its place goes to the work that it may start.
      if (std::exchange(inquiry.admitted, false)) quota_.give_back(question.requester);
      inquiry.asker.notify(answer_now(question).value_or(Answer{}));
      return remove(inquiry);
    }
  }

  Answer answer;
  if (shut_down_) {
    answer.failure = Failure::shutting_down;
    return finish(inquiry, answer, nullptr);
  }
  const Need need = attempt(env_, endpoints_, question, inquiry.progress, answer);
  if (IpStack& stack = endpoints_.names().ip_stack; !inquiry.caught_up && awaits_ip_stack(answer, stack)) {
    inquiry.caught_up = true;
    stack.catch_up();
    return inquiry.wake();
  }
  if (need.kind == Need::Kind::nothing) return finish(inquiry, answer, need.endpoint);
  inquiry.admitted = inquiry.admitted || quota_.take(question.requester);
  if (inquiry.admitted) return wait_for(inquiry, need, answer.source);
  answer.failure = Failure::over_limit;
  answer.stale = false;
  finish(inquiry, answer, need.endpoint);
}

// The last step's ticket goes only once the next is there, or a flight that both wait for would end.
void Inquiries::wait_for(Inquiry& inquiry, const Need& need, const Address& source) {
  const Question& question = inquiry.question;
  Progress& progress = inquiry.progress;
  Endpoint& endpoint = *need.endpoint;
  Port& port = endpoint.port();
  inquiry.port = &port;
  inquiry.awaited = awaited_for(need.kind);
  if (need.at_most) inquiry.timer.start(*need.at_most);
  inquiry.outage = need.until_outage ? port.outage().await([&inquiry] { inquiry.wake(); }) : Ticket{};
  if (need.kind != Need::Kind::address && !progress.at_sa_since) progress.at_sa_since = env_.now();
  const auto on_path = [&inquiry, &endpoint, query = need.query](const PathResult& result) {
    inquiry.progress.path = Progress::OfPath{&endpoint, query, result};
    inquiry.wake();
  };

  switch (need.kind) {
    case Need::Kind::sa_features:
      inquiry.step = port.features().confirm([&inquiry, &port] {
        inquiry.progress.features_of = &port;
        // A path that came before this wait is in the cache, and has to be judged anew.
        if (auto& path = inquiry.progress.path; path && path->result.failure != Failure::sa_silent)
          path.reset();
        inquiry.wake();
      });
      break;
    case Need::Kind::address:
      inquiry.step = ask_for_address(
          endpoint, question, source, [this, &inquiry, &endpoint](const AddressResult& result) {
            inquiry.progress = {.address = Progress::OfAddress{&endpoint, result},
                                .path = lasting_silence(inquiry.progress, endpoint)};
            inquiry.address_wait = env_.now() - inquiry.started;
            inquiry.wake();
          });
      break;
    case Need::Kind::path:
      if (!under_way(question, need)) endpoint.count(ClientCounter::route_query);
      inquiry.step = endpoint.paths().ask(need.query, question.requester, on_path);
      break;
    case Need::Kind::uncached_path:
      endpoint.count(ClientCounter::route_query);
      inquiry.step = ask_sa(port, need.query, question.requester, /*background=*/false,
                            [on_path, &endpoint, query = need.query](const PathResult& result) {
                              if (query.sgid == endpoint.port().info().gid)
                                endpoint.paths().correct(query, result);
                              on_path(result);
                            });
      break;
    case Need::Kind::observed_path:
      endpoint.count(ClientCounter::route_query);
      endpoint.paths().prepare_to_observe(need.query);
      inquiry.step = ask_sa(port, need.query, question.requester, /*background=*/false,
                            [this, on_path, &endpoint, query = need.query,
                             counts = question.asker != Asker::tool](const PathResult& result) {
                              audits_.observe(endpoint, query, result, counts);
                              on_path(result);
                            });
      break;
    case Need::Kind::nothing: break;
  }
}

void Inquiries::finish(Inquiry& inquiry, Answer& answer, Endpoint* endpoint) {
  if (std::exchange(inquiry.admitted, false)) quota_.give_back(inquiry.question.requester);
  const bool waited = inquiry.awaited != Awaited::turn;
  if (waited) {
    answer.address_wait = inquiry.address_wait;
    if (inquiry.progress.at_sa_since) answer.path_wait = env_.now() - *inquiry.progress.at_sa_since;
  }
  if (!inquiry.background) {
    record_outcome(env_, client_stats_, inquiry.question, answer, endpoint,
                   waited ? std::optional{env_.now() - inquiry.started} : std::nullopt);
  }
  inquiry.asker.notify(answer);
  remove(inquiry);
}

void Inquiries::remove(Inquiry& inquiry) {
  if (inquiry.admitted) quota_.give_back(inquiry.question.requester);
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
    inquiry.progress = {};
    inquiry.step.reset();
    inquiry.outage.reset();
    inquiry.wake();
  }
}

void Inquiries::shut_down() {
  shut_down_ = true;
  audits_.shut_down();
  for (Inquiry& inquiry : inquiries_) inquiry.wake();
}

}  // namespace acmd
