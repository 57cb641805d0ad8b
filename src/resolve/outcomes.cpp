#include "resolve/outcomes.h"

namespace acmd {

void record_outcome(Environment& env, ClientStats& client_stats, const Question& question,
                    const Answer& answer, Endpoint* endpoint, std::optional<Duration> waited) {
  ResolveStats& stats = env.stats;
  const auto count = [&](ClientCounter counter) {
    endpoint == nullptr ? stats.counters.add(counter) : endpoint->count(counter);
  };
  count(ClientCounter::resolve);
  if (waited) {
    stats.wait.add(*waited);
    stats.slow.add({question.requester, question.destination, answer.path_wait, env.now()});
  }

  if (!answer.ok()) {
    const Failure failure = answer.failure;
    const bool no_data = failure == Failure::no_path || failure == Failure::not_cached ||
                         failure == Failure::constraints_unmet || failure == Failure::declined;
    count(no_data ? ClientCounter::nodata : ClientCounter::error);
    stats.outcomes.add(Outcome::failure);
    stats.failures.add(failure);
    client_stats.note_failure(question, failure);
    return env.log.verbose({Topic::failure, question.requester}, "{}: not resolved: {}", question.destination,
                           name_of(failure));
  }

  const bool hit = answer.address_cached && (answer.path_cached || answer.path_origin == PathOrigin::none);
  if (answer.path_cached) {
    count(ClientCounter::route_cache);
    if (question.asker != Asker::tool && endpoint != nullptr)
      stats.wait_saved += std::max(endpoint->port().sa().stats().recent.typical() - answer.path_wait, {});
  } else if (answer.address_cached && answer.address_origin != AddressOrigin::given) {
    count(ClientCounter::addr_cache);
  }
  const Outcome outcome = answer.stale ? Outcome::stale : hit ? Outcome::hit : Outcome::miss;
  stats.outcomes.add(outcome);
  client_stats.note_success(Origin::of(question), outcome);
  if (hit) return;
  if (question.constraints.service_id && !answer.path_cached && answer.path_origin == PathOrigin::sa_query)
    stats.service_ids.add(*question.constraints.service_id, answer.path, env.now());
  env.log.verbose({Topic::miss, question.requester}, "{}: resolved to {}, LID {}, in {}",
                  question.destination, answer.path.dgid, answer.path.dlid,
                  human(waited.value_or(Duration{})));
}

}  // namespace acmd
