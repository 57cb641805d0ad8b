#include "paths/endpoint_paths.h"

#include <algorithm>
#include <utility>

namespace acmd {

EndpointPaths::EndpointPaths(Environment& env, Port& port, const QuestionQuota& quota)
    : env_(env),
      port_(port),
      sources_(env, port, [this] { news_.notify(); }),
      queries_(env, port, sources_.cache(), quota,
               [this](const PathQuery& query, const PathResult& result, std::optional<Requester> user) {
                 on_result(query, result, user);
               }),
      verifier_(env, port, sources_, queries_),
      learner_(env, port, sources_, verifier_),
      table_(env, port, sources_.cache(), learner_, [this] { news_.notify(); }),
      renewals_(env.scheduler, [this](const PathQuery& query) { renew(query); }) {}

void EndpointPaths::follow_source(PKey pkey) {
  pkey_ = pkey;
  sources_.follow_source(pkey);
  abandon();
}

void EndpointPaths::abandon() {
  queries_.start_over(pkey_);
  table_.start_over(pkey_);
  verifier_.abandon();
  renewals_.clear();
  learner_.forget_failures();
}

void EndpointPaths::on_served(const PathQuery& query, const Choice& choice, Requester requester) {
  const Candidate& served = choice.candidate.value();
  choice.source->on_served(served, requester);
  const bool from_map = choice.source == &sources_.map();
  if (choice.judgement.renew_presence && (!from_map || !sources_.map().renew_presence(served.path.dlid))) {
    const Place place{served.path.dgid, served.path.dlid, pkey_};
    const bool needs_sa = !port_.prober().may_probe(place) || !port_.trust().answers_probes(place);
    port_.prober().probe(place, served.path.sl, requester);
    if (needs_sa && !queries_.open(query) && port_.savings().spend()) queries_.renew(query);
  }
  if (choice.judgement.renew_attributes) renew_attributes(query, choice);
  if (from_map && sources_.map().take_check()) queries_.renew(query);
}

void EndpointPaths::renew_attributes(const PathQuery& query, const Choice& choice) {
  // One head renews all of the map's paths, and may spare the others their renewal.
  sources_.map().prefetch(query, Reason::fresh);
  if (choice.source == &sources_.map()) return;

  const Candidate& served = choice.candidate.value();
  const bool cached = choice.source == &sources_.cache();
  const PathQuery renewal = cached ? sources_.cache().renewal_of(query) : query;
  if (renewals_.planned(renewal) || queries_.open(renewal) || learner_.recent_failure(renewal)) return;
  if ((!cached && !sources_.routes().take_renewal(served)) || !port_.savings().spend()) return;
  // Half of what is left is for the SA's answer.
  const Duration lease = env_.path_term.end;
  const Duration left = std::min(served.vouched + lease - env_.now(), renewal_time(lease));
  renewals_.add(renewal, env_.now() + left / 2);
  if (cached) table_.note_miss(renewal, /*others_waiting=*/renewals_.size() > 1);
}

void EndpointPaths::renew(const PathQuery& query) {
  const Choice known = sources_.choose(query, sources_.demand());
  const bool renewed = known.candidate && env_.now() - known.candidate->as_of < env_.path_term.renew_at &&
                       known.source != &sources_.routes() && known.judgement.action() != Action::ask;
  if (renewed || table_.pending(query)) return;
  env_.stats.activity.add(Activity::refresh);
  queries_.renew(query);
}

void EndpointPaths::prefetch(const PathQuery& query, Reason reason) {
  for (PathSource* const source : sources_.all()) source->prefetch(query, reason);
}

bool EndpointPaths::prefetch_pending(const PathQuery& query) const {
  return table_.pending(query) || std::ranges::any_of(sources_.all(), [&](const PathSource* source) {
           return source->prefetch_pending(query);
         });
}

Ticket EndpointPaths::ask(const PathQuery& query, const PathWaiter& waiter, PathHandler done) {
  if (!queries_.shared_with(query, waiter.sharing))
    table_.note_miss(query, /*others_waiting=*/queries_.size() > 0);
  return queries_.ask(query, waiter, std::move(done));
}

void EndpointPaths::on_result(const PathQuery& query, const PathResult& result,
                              std::optional<Requester> user) {
  learner_.learn(query, result, user);
  // An answer that comes late may serve those who have asked again.
  if (!user && result.ok() && queries_.awaited(query)) news_.notify();
  if (result.failure != Failure::sa_silent) table_.note_answer(query, env_.now() - result.said.as_of);
}

size_t EndpointPaths::flush() {
  learner_.forget_failures();
  renewals_.clear();
  verifier_.abandon();
  table_.start_over(pkey_);
  queries_.send_again();
  news_.notify();
  return sources_.clear();
}

size_t EndpointPaths::flush(Gid dgid) {
  learner_.forget_failures();
  if (dgid) port_.trust().note(observed::Change{Reason::flushed, env_.now(), dgid});
  return sources_.erase(dgid);
}

}  // namespace acmd
