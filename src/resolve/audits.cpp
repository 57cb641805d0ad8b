#include "resolve/audits.h"

namespace acmd {
namespace {

// What a client would be given without a request to the SA, if need be after a probe.
Choice would_serve(Endpoint& endpoint, const PathQuery& query) {
  Demand demand = endpoint.paths().demand();
  demand.no_qos = Verdict::serve;  // Hits would have paid for its renewal.
  const Choice choice = endpoint.paths().sources.choose(query, demand);
  return choice.judgement.action() == Action::ask ? Choice{} : choice;
}

std::string route_in_words(const PathRecord& path) {
  return fmt::format("LID {}, SL {}, MTU {}, {}", path.dlid, path.sl, path.mtu.value, path.rate.value);
}

}  // namespace

Audits::Audits(Environment& env, const Endpoints& endpoints)
    : env_(env), endpoints_(endpoints), timer_(env.scheduler, [this] { ask(); }) {}

void Audits::on_hit(const Need& need, const Answer& answer) {
  const std::optional<Duration> interval = env_.options.audit_interval;
  if (!interval || env_.now() < not_before_) return;
  // These never were the SA's word, or are known to be in doubt.
  if (answer.stale || answer.path_origin == PathOrigin::loopback || answer.path_origin == PathOrigin::group)
    return;
  not_before_ = env_.now() + std::max(*interval, kLongestDelay);
  endpoint_ = need.endpoint->id();
  query_ = need.query;
  request_.reset();
  timer_.start(kLeastDelay + env_.scheduler.jitter(kLongestDelay - kLeastDelay));
}

void Audits::ask() {
  Endpoint* const endpoint = endpoints_.find(endpoint_);
  if (endpoint == nullptr || !endpoint->usable() || endpoint->port().sa().out()) return;
  if (!would_serve(*endpoint, query_).candidate || !endpoint->port().savings().spend()) return;
  request_ = endpoint->paths().queries.ask_alone(
      query_, {.background = true}, [this, endpoint](const PathResult& result) {
        const std::optional<Candidate> ours = would_serve(*endpoint, query_).candidate;
        if (ours && ours->as_of <= result.said.as_of && result.conclusive()) {
          judge(*endpoint, query_, *ours, result, "an audit has found a wrong path",
                [this](std::optional<bool> wrong) {
                  if (wrong) env_.stats.audits.add(*wrong ? Audited::different : Audited::same);
                });
        }
        endpoint->paths().learner.learn(query_, result, std::nullopt);
      });
}

Ticket Audits::ask_uncached(Endpoint& endpoint, const PathQuery& whole, const Question& question,
                            std::optional<TimePoint> send_by, PathHandler done) {
  SaRequest request{.requester = question.requester, .send_by = send_by};
  // The caches hold paths from the port's first GID only.
  if (whole.sgid != endpoint.port().info().gid)
    return ask_sa(endpoint.port(), whole, std::move(request), std::move(done), {});

  PathQuery query{
      .dgid = whole.dgid, .slid = whole.slid, .dlid = whole.dlid, .constraints = whole.constraints};
  drop_neutral(query.constraints, env_.options);
  const bool observes = !question.force_sa;
  if (observes) {
    // All else goes on as it would, so that the counts show what this fabric's map and probes are worth.
    const Choice choice = would_serve(endpoint, query);
    if (!choice.candidate) endpoint.paths().prefetch(query, Reason::unknown);
    if (choice.judgement.renew_attributes) endpoint.paths().prefetch(query, Reason::fresh);
    if (choice.candidate && choice.judgement.action() == Action::probe) {
      const PathRecord& path = choice.candidate->path;
      endpoint.port().prober().probe(endpoint.paths().place_of(path), path.sl, question.requester);
    }
    if (QosFields::of(query.constraints)) endpoint.port().renew_features(/*pressing=*/true);
  }
  const bool counts = question.asker != Asker::tool;
  // An answer for a service that `qos_service_ids` leaves out need not be that of the others.
  const bool cacheable = QosFields::of(query.constraints) == QosFields::of(whole.constraints);
  auto on_result = [=, this, &endpoint, done = std::move(done)](const PathResult& result) {
    if (observes) observe(endpoint, query, result, counts);
    if (!observes && (cacheable || !result.ok())) endpoint.paths().learner.learn(query, result, std::nullopt);
    done(result);
  };
  return ask_sa(endpoint.port(), whole, std::move(request), std::move(on_result),
                cacheable ? endpoint.paths().queries.to_hook(query) : nullptr);
}

void Audits::observe(Endpoint& endpoint, const PathQuery& query, const PathResult& result, bool counts) {
  const auto count = [this, counts](std::optional<bool> wrong) {
    if (counts)
      env_.stats.observed.add(!wrong ? Observed::miss : *wrong ? Observed::different : Observed::same);
  };
  if (!result.conclusive()) return;
  const PathTrust& trust = endpoint.port().trust();
  const auto [ours, judgement, source] = would_serve(endpoint, query);
  const bool hit = ours && (judgement.action() == Action::serve ||
                            trust.answers_probes(endpoint.paths().place_of(ours->path)));
  hit ? judge(endpoint, query, *ours, result, "observe_only has kept back a wrong path", count)
      : count(std::nullopt);
  // A hit would have left the path as old as it was, until its renewal.
  if (hit && !judgement.renew_attributes &&
      trust.compare(ours->path, result.path(), env_.now()) == Difference::none)
    return endpoint.paths().verifier.check_sources(query, result);
  endpoint.paths().learner.learn(query, result, std::nullopt);
}

void Audits::judge(Endpoint& endpoint, const PathQuery& query, const Candidate& ours,
                   const PathResult& result, std::string_view what,
                   std::function<void(std::optional<bool>)> done) {
  endpoint.paths().verifier.compare(
      query, ours.path, result, [=, this, &endpoint, done = std::move(done)](Difference difference) {
        if (difference == Difference::moved || difference == Difference::gone) return done(std::nullopt);
        if (difference != Difference::none) {
          env_.log.warning({Topic::fabric, Requester::daemon()},
                           "{}: {} to {}: {} from {}, {} old; the SA has {}", endpoint.id(), what,
                           ours.path.dgid, route_in_words(ours.path), name_of(ours.origin),
                           human(env_.now() - ours.as_of), route_in_words(result.said.path));
        }
        done(difference != Difference::none);
      });
}

void Audits::on_disruption(const Port& port) {
  if (port.info().id != endpoint_.port) return;
  request_.reset();
  timer_.stop();
}

}  // namespace acmd
