#include "paths/endpoint_paths.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

bool has_fresh(PathCache& cache, const PathQuery& query) {
  PathFact fact;
  return cache.peek(query, fact) == Verdict::serve;
}

bool lost_qos_fields(const PathQuery& asked, const PathQuery& cached) {
  return cached.constraints.service_id != asked.constraints.service_id ||
         cached.constraints.qos_class != asked.constraints.qos_class;
}

}  // namespace

EndpointPaths::EndpointPaths(Environment& env, Port& port, const QuestionQuota& quota)
    : env_(env),
      port_(port),
      cache_(env, port),
      table_(env, port, cache_, [this] { flights_.review(); }),
      map_(env, port, [this] { flights_.review(); }),
      routes_(env, port, [this] { flights_.review(); }),
      sources_{&map_, &routes_},
      flights_(env, port, quota,
               {.hold = [this](const PathQuery& query) { return hold(query); },
                .known =
                    [this](const PathQuery& query, Requester requester) {
                      PathResult result;
                      const bool trusted =
                          offer(query, requester, result.fact).value_or(Verdict::confirm) != Verdict::confirm;
                      return trusted ? std::optional{result} : std::nullopt;
                    },
                .fresh = [this](const PathQuery& query) { return has_fresh(cache_, query); },
                .on_sent =
                    [this](const PathQuery& query) {
                      table_.note_miss(query, /*others_waiting=*/flights_.size() > 1);
                    },
                .on_result = [this](const PathQuery& query, const PathResult& result,
                                    std::optional<Requester> user) { learn(query, result, user); }}),
      renewals_(env.scheduler, [this](const PathQuery& query) { renew(query); }) {}

void EndpointPaths::follow_source(PKey pkey) {
  cache_.follow_source(/*new_membership=*/std::exchange(pkey_, pkey) != pkey);
  map_.follow_source(pkey);
  routes_.follow_source(pkey);
  abandon();
}

void EndpointPaths::abandon() {
  flights_.start_over(pkey_);
  table_.start_over(pkey_);
  renewals_.clear();
  failures_.clear();
}

std::optional<Verdict> EndpointPaths::look_further(const PathQuery& query, std::optional<Verdict> best,
                                                   PathFact& fact) {
  map_.keep_fresh();
  best = best_of_sources(query, best, fact);
  if (best == Verdict::serve && fact.source == PathOrigin::fabric_map) map_.use(query);
  if (best == Verdict::serve && fact.source == PathOrigin::route_file) best = routes_.use(fact.value.dgid);
  if (best == Verdict::renew) plan_renewal(query, fact);
  return best;
}

std::optional<Verdict> EndpointPaths::best_of_sources(const PathQuery& query, std::optional<Verdict> best,
                                                      PathFact& fact) {
  if (best == Verdict::confirm && !follow_sighting(query, fact)) best.reset();
  for (const PathSource* const source : sources_) {
    PathFact other;
    const std::optional<Verdict> verdict = source->peek(query, other);
    if (!verdict) continue;
    const bool newer = best && other.replaces(fact);
    // An older word never undoes the SA's, nor spares a path in steady use its renewal.
    if (best && !newer && (best == Verdict::renew || !same_attributes(other.value, fact.value))) continue;
    if (best && !(verdict < best || (verdict == best && newer))) continue;
    best = verdict;
    fact = other;
    if (best == Verdict::serve) break;
  }
  return best;
}

// An unconfirmed path takes the LID at which its port has been seen since. Returns whether it still answers
// the question, which it does not where it leads to another port.
bool EndpointPaths::follow_sighting(const PathQuery& query, PathFact& fact) {
  Lid& dlid = fact.value.dlid;
  const Lid base = dlid.base(port_.info().lmc);
  const Lid seen = port_.horizons().sighted_since(fact.value.dgid, fact.as_of);
  if (!seen) return !port_.horizons().displaced(fact.value.dgid, base, fact.as_of);
  if (seen == base) return true;
  dlid.value = static_cast<uint16_t>(seen.value + dlid.value - base.value);
  return !query.dlid;
}

void EndpointPaths::plan_renewal(const PathQuery& query, const PathFact& fact) {
  const Lease lease = env_.path_lease();
  if (!lease) return;
  PathQuery origin = query;
  TimePoint end = env_.now() + renewal_time(*lease);
  if (PathFact cached; cache_.peek(query, cached, &origin) == Verdict::renew) end = fact.as_of + *lease;
  if (flights_.open(origin) || recent_failure(origin)) return;
  // Half of what is left is for the SA's answer.
  if (renewals_.add(origin, env_.now() + (end - env_.now()) / 2) && fact.source != PathOrigin::route_file) {
    table_.note_miss(origin, /*others_waiting=*/renewals_.size() > 1);
  }
}

void EndpointPaths::renew(const PathQuery& query) {
  if (has_fresh(cache_, query) || table_.promises(query)) return;
  env_.stats.activity.add(Activity::refresh);
  flights_.renew(query);
}

std::optional<PathResult> EndpointPaths::recent_failure(const PathQuery& query) {
  std::optional<PathResult> failure = failures_.find(query, env_.now());
  if (failure && horizon_of_absence(port_, query).hides(failure->fact.as_of)) failure.reset();
  return failure;
}

bool EndpointPaths::hold(const PathQuery& query) {
  return table_.promises(query) ||
         std::ranges::any_of(sources_, [&](PathSource* source) { return source->promises(query); });
}

Ticket EndpointPaths::ask(const PathQuery& query, Requester requester,
                          std::function<void(const PathResult&)> done) {
  if (PathFact fact; !flights_.awaited(query) && cache_.peek(query, fact)) {
    if (judge(fact.as_of, {}, env_.path_lease(), env_.now()) != Verdict::confirm)
      env_.stats.activity.add(Activity::path_doubted);
  }
  return flights_.ask(query, requester, std::move(done));
}

void EndpointPaths::learn(const PathQuery& query, const PathResult& result, std::optional<Requester> user) {
  for (PathSource* const source : sources_) source->compare(query, result);
  if (result.failure == Failure::sa_silent) return;

  const PathFact& fact = result.fact;
  if (result.ok()) {
    port_.saw_lid(fact.value.dlid);
    port_.features().saw_sl(fact.value.sl, fact.as_of);
    forget_failures_against(fact.value);
    // What was asked under another prefix would never be found again.
    if (!query.dgid || query.dgid == fact.value.dgid) cache_.store(cache_.key_of(query), fact, user);
  } else {
    if (result.failure == Failure::no_path || result.failure == Failure::constraints_unmet) {
      learn_absence(query, fact.as_of);
    } else if (result.sa_status == SaStatus::ok) {
      env_.stats.drops.add(ResolveDrop::sa_wrong_path);
    }
    failures_.add(query, result, env_.now());
  }
  if (table_.note_answer(query, env_.now() - fact.as_of)) {
    flights_.withdraw([&](const PathQuery& other) { return other != query && table_.promises(other); });
  }
}

// The port is there, whatever the SA has said to other questions.
void EndpointPaths::forget_failures_against(const PathRecord& path) {
  failures_.erase_if(env_.now(), [&](const PathQuery& query) {
    return query.dgid ? query.dgid.guid == path.dgid.guid : query.dlid == path.dlid;
  });
}

void EndpointPaths::learn_absence(const PathQuery& query, TimePoint as_of) {
  const size_t removed = cache_.erase(query);
  env_.stats.activity.add(Activity::path_removed, removed);
  // A constraint that cannot be met says nothing against the destination, unless a source would have met it.
  // Nor does a partition that it was never known to be in.
  PathQuery both_ways = query;
  both_ways.constraints.reversible = true;
  both_ways.constraints.service_id.reset();
  both_ways.constraints.qos_class.reset();
  const auto offers = [&](const PathSource* source) {
    PathFact fact;
    return source->peek(query, fact).has_value();
  };
  const bool expected = removed > 0 || pkey_.same_partition(kDefaultPKey) || table_.promises(query);
  if (!(expected && cache_.key_of(both_ways).plain()) && std::ranges::none_of(sources_, offers)) return;
  query.dlid ? port_.horizons().move(query.dlid.base(port_.info().lmc), as_of)
             : port_.horizons().move(query.dgid, as_of);
}

PathQuery EndpointPaths::as_cached(PathQuery asked) const {
  asked.sgid = {};
  asked.pkey = {};
  drop_neutral(asked.constraints);
  drop_idle_qos_fields(asked.constraints, port_.features().last().value_or(SaFeatures{.qos = true}).qos,
                       env_.options);
  return asked;
}

void EndpointPaths::correct(PathQuery query, const PathResult& result) {
  if (!result.ok() && result.failure != Failure::no_path) return;
  const PathQuery asked = std::exchange(query, as_cached(query));
  for (PathSource* const source : sources_) source->compare(query, result);

  const PathFact& said = result.fact;
  if (!result.ok()) return learn_absence(query, said.as_of);
  forget_failures_against(said.value);
  port_.features().saw_sl(said.value.sl, said.as_of);
  // Paths under other keys may name another LID. All that lies behind a router has the router's.
  if (said.value.dgid.prefix == port_.info().gid.prefix)
    port_.horizons().sighted(said.value.dgid, said.value.dlid.base(port_.info().lmc), said.as_of);
  if (PathFact known; cache_.peek(query, known) && !same_attributes(known.value, said.value)) {
    port_.horizons().move(known.value.dgid, said.as_of);
    if (names_qos_fields(asked.constraints)) port_.features().doubt(said.as_of);
  }
  // It is kept even where nothing is known yet, since an older file or map may be read next. But without the
  // QoS fields in its key, it might pass for the answer to other services.
  if (!lost_qos_fields(asked, query) && (!query.dgid || query.dgid == said.value.dgid))
    cache_.store(cache_.key_of(query), said, std::nullopt);
}

std::optional<PathFact> EndpointPaths::would_serve(const PathQuery& query) {
  PathFact fact;
  std::optional<Verdict> verdict = cache_.peek(query, fact);
  if (verdict != Verdict::serve) verdict = best_of_sources(query, verdict, fact);
  return verdict.value_or(Verdict::confirm) == Verdict::confirm ? std::nullopt : std::optional{fact};
}

// A source checks or fetches its paths only once they are wanted.
void EndpointPaths::prepare_to_observe(const PathQuery& asked) {
  const PathQuery query = as_cached(asked);
  if (!has_fresh(cache_, query)) map_.keep_fresh();
  if (would_serve(query)) return;
  for (PathSource* const source : sources_) source->promises(query);
}

std::optional<PathFact> EndpointPaths::observe(const PathQuery& asked, const PathResult& result) {
  const PathQuery query = as_cached(asked);
  const std::optional<PathFact> known = would_serve(query);
  if (known && result.ok() && same_attributes(known->value, result.fact.value)) return known;
  correct(asked, result);
  if (!result.ok() || (query.dgid && query.dgid != result.fact.value.dgid)) return known;

  if (!lost_qos_fields(asked, query) ||
      port_.features().verdict(env_.options.route_refresh) == Verdict::confirm)
    return known;
  // The SA echoes these, and other services must not get them.
  PathFact fact = result.fact;
  if (!query.constraints.service_id) fact.value.service_id = 0;
  if (!query.constraints.qos_class) fact.value.qos_class = 0;
  cache_.store(cache_.key_of(query), fact, std::nullopt);
  return known;
}

size_t EndpointPaths::flush() {
  failures_.clear();
  renewals_.clear();
  table_.start_over(pkey_);
  map_.start_over();
  flights_.review();
  return cache_.clear() + routes_.clear();
}

size_t EndpointPaths::flush(Gid dgid) {
  failures_.clear();
  return cache_.erase(dgid) + routes_.erase(dgid);
}

Gid EndpointPaths::gid_at(Lid lid) const {
  const Gid cached = cache_.gid_at(lid);
  return cached ? cached : routes_.gid_at(lid);
}

void EndpointPaths::list(GidPage& page) const {
  cache_.list(page);
  routes_.list(page);
}

std::vector<CachedPath> EndpointPaths::dump(Gid dgid) const {
  std::vector<CachedPath> paths = cache_.dump(dgid);
  const std::optional<CachedPath> route = routes_.dump(dgid);
  if (!route) return paths;
  // Of the two plain paths, the one that would be served.
  const auto plain = std::ranges::find(paths, PathConstraints{}, &CachedPath::constraints);
  if (plain == paths.end()) {
    paths.push_back(*route);
  } else if (plain->suspect && !route->suspect && same_attributes(plain->path, route->path)) {
    *plain = *route;
  }
  return paths;
}

}  // namespace acmd
