#include "paths/endpoint_paths.h"

#include <algorithm>
#include <utility>

namespace acmd {

EndpointPaths::EndpointPaths(Environment& env, Port& port, const LocalEnd& local, const QuestionQuota& quota,
                             GroupPaths::GroupFinder joined)
    : PathScope(env, port, local, news),
      sources(*this, std::move(joined)),
      queries(*this, sources.cache, quota, std::bind_front(&EndpointPaths::on_result, this)) {}

void EndpointPaths::abandon() {
  queries.start_over();
  table.start_over();
  verifier.abandon();
  renewals_.clear();
  learner.forget_failures();
}

void EndpointPaths::on_served(const PathQuery& query, const Choice& choice, Requester requester) {
  const Candidate& served = choice.candidate.value();
  choice.source->on_served(served, requester);
  const bool from_map = choice.source == &sources.map;
  if (choice.judgement.renew_presence && (!from_map || !sources.map.renew_presence(served.path.dlid))) {
    const Place place = place_of(served.path);
    const bool needs_sa = !port_.prober().may_probe(place) || !port_.trust().answers_probes(place);
    port_.prober().probe(place, served.path.sl, requester);
    if (needs_sa && !queries.open(query) && port_.savings().spend()) queries.renew(query);
  }
  if (choice.judgement.renew_attributes) renew_attributes(query, choice);
  if (from_map && sources.map.take_check()) queries.renew(query);
}

void EndpointPaths::renew_attributes(const PathQuery& query, const Choice& choice) {
  // One head renews all of the map's paths, and may spare the others their renewal.
  sources.map.prefetch(query, Reason::fresh);
  if (choice.source == &sources.map) return;

  const Candidate& served = choice.candidate.value();
  const bool cached = choice.source == &sources.cache;
  const PathQuery renewal = cached ? sources.cache.renewal_of(query) : query;
  if (renewals_.planned(renewal) || queries.open(renewal) || learner.recent_failure(renewal)) return;
  if ((!cached && !sources.routes.take_renewal(served)) || !port_.savings().spend()) return;
  // Half of what is left is for the SA's answer.
  const Duration lease = env_.path_term.end;
  const Duration left = std::min(served.vouched + lease - env_.now(), renewal_time(lease));
  renewals_.add(renewal, env_.now() + left / 2);
  if (cached) table.note_miss(renewal, /*others_waiting=*/renewals_.size() > 1);
}

void EndpointPaths::renew(const PathQuery& query) {
  const Choice known = sources.choose(query, demand());
  const bool renewed = known.candidate && env_.now() - known.candidate->as_of < env_.path_term.renew_at &&
                       known.source != &sources.routes && known.judgement.action() != Action::ask;
  if (renewed || table.pending(query)) return;
  env_.stats.activity.add(Activity::refresh);
  queries.renew(query);
}

void EndpointPaths::prefetch(const PathQuery& query, Reason reason) {
  for (PathSource* const source : sources.all) source->prefetch(query, reason);
}

bool EndpointPaths::prefetch_pending(const PathQuery& query) const {
  return table.pending(query) || std::ranges::any_of(sources.all, [&](const PathSource* source) {
           return source->prefetch_pending(query);
         });
}

void EndpointPaths::on_result(const PathQuery& query, const PathResult& result,
                              std::optional<Requester> user) {
  learner.learn(query, result, user);
  // An answer that comes late may serve those who have asked again.
  if (!user && result.ok() && queries.awaited(query)) news_.notify();
  if (result.failure != Failure::sa_silent) table.note_answer(query, env_.now() - result.said.as_of);
}

size_t EndpointPaths::flush(Gid dgid) {
  learner.forget_failures();
  if (dgid) port_.trust().note(observed::Change{Reason::flushed, env_.now(), dgid});
  return sources.erase(dgid);
}

}  // namespace acmd
