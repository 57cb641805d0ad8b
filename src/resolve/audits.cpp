#include "resolve/audits.h"

namespace acmd {
namespace {

bool is_verdict(const PathResult& result) { return result.ok() || result.failure == Failure::no_path; }

bool agrees(const PathFact& ours, const PathResult& result) {
  return result.ok() && same_attributes(ours.value, result.fact.value);
}

bool differs_only_in_sl(PathFact ours, const PathResult& result) {
  ours.value.sl = result.fact.value.sl;
  return agrees(ours, result);
}

std::string route_in_words(const PathRecord& path) {
  return fmt::format("LID {}, SL {}, MTU {}, {}", path.dlid, path.sl, path.mtu.value, path.rate.value);
}

}  // namespace

Audits::Audits(Environment& env, const Endpoints& endpoints)
    : env_(env), endpoints_(endpoints), timer_(env.scheduler, [this] { ask(); }) {}

[[gnu::noinline]] void Audits::plan(const Need& need, const Answer& answer) {
  // These never were the SA's word, or are known to be in doubt.
  if (answer.stale || answer.path_origin == PathOrigin::loopback || answer.path_origin == PathOrigin::group)
    return;
  not_before_ = env_.now() + std::max(env_.options.audit_interval.value_or(Duration{}), kLongestDelay);
  endpoint_ = need.endpoint->id();
  query_ = need.query;
  repeats_ = 0;
  request_.reset();
  timer_.start(kLeastDelay + env_.scheduler.jitter(kLongestDelay - kLeastDelay));
}

void Audits::ask() {
  Endpoint* const endpoint = endpoints_.find(endpoint_);
  if (endpoint == nullptr || !endpoint->usable() || endpoint->port().sa().out()) return;
  if (!endpoint->paths().would_serve(query_)) return;
  PathQuery whole = query_;
  whole.sgid = endpoint->port().info().gid;
  whole.pkey = endpoint->pkey();
  request_ = ask_sa(endpoint->port(), whole, Requester::daemon(), /*background=*/true,
                    [this](const PathResult& result) { on_result(result); });
}

void Audits::on_result(const PathResult& result) {
  Endpoint* const endpoint = endpoints_.find(endpoint_);
  if (endpoint == nullptr || !is_verdict(result)) return;
  const std::optional<PathFact> ours = endpoint->paths().would_serve(query_);
  if (!ours || ours->as_of > result.fact.as_of) return;

  bool same = agrees(*ours, result);
  if (!same && differs_only_in_sl(*ours, result)) {
    same = std::exchange(other_sl_, result.fact.value.sl) != result.fact.value.sl && repeats_ > 0;
    if (!same && repeats_++ < kSlRepeats) return timer_.start({});
  }
  env_.stats.audits.add(same ? Audited::same : Audited::different);
  if (same) return;
  report(*endpoint, "an audit has found a wrong path", *ours, result);
  endpoint->paths().correct(query_, result);
}

void Audits::observe(Endpoint& endpoint, const PathQuery& query, const PathResult& result, bool counts) {
  if (!is_verdict(result)) return;
  const std::optional<PathFact> ours = endpoint.paths().observe(query, result);
  const bool differs = ours && !agrees(*ours, result);
  if (differs) report(endpoint, "observe_only has kept back a wrong path", *ours, result);
  if (counts)
    env_.stats.observed.add(!ours ? Observed::miss : differs ? Observed::different : Observed::same);
}

void Audits::report(const Endpoint& endpoint, std::string_view what, const PathFact& ours,
                    const PathResult& result) {
  env_.log.warning(Topic::fabric, "{}: {} to {}: {} from {}, {} old; the SA has {}", endpoint.id(), what,
                   ours.value.dgid, route_in_words(ours.value), name_of(ours.source),
                   human(env_.now() - ours.as_of), result.ok() ? route_in_words(result.fact.value) : "none");
}

void Audits::on_disruption(const Port& port) {
  if (port.info().id != endpoint_.port) return;
  request_.reset();
  timer_.stop();
}

void Audits::shut_down() {
  not_before_ = TimePoint::max();
  request_.reset();
  timer_.stop();
}

}  // namespace acmd
