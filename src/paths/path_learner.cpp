#include "paths/path_learner.h"

#include <utility>

namespace acmd {

void PathLearner::learn(const PathQuery& query, const PathResult& result, std::optional<Requester> user) {
  if (result.failure == Failure::sa_silent) return;
  // An answer that comes late does not undo a newer "no path" to the same question.
  const std::optional<PathResult> denied = failures_.find(query, env_.now());
  if (denied && denied->conclusive() && denied->said.as_of > result.said.as_of) return;
  // This port has moved, and its event is late. Should it move back first, that event would show no change.
  if (const PathRecord& path = result.said.path;
      result.ok() && path.slid && !port_.info().has_lid(path.slid)) {
    if (std::exchange(foreign_slid_, path.slid) != path.slid)
      port_.trust().note(observed::Change{Reason::port_changed, result.said.as_of});
    port_.trust().note(observed::Change{Reason::contradicted, result.said.as_of, path.dgid});
    return port_.saw({place_of(path), result.said.as_of});
  }
  if (result.ok()) foreign_slid_ = {};
  if (result.conclusive()) verifier_.check_sources(query, result);
  if (result.ok()) return learn_path(query, result.said, user);

  if (result.said.as_of >= env_.scheduler.resumed()) failures_.add(query, result, env_.now());
  if (!result.conclusive()) {
    if (result.sa_status == SaStatus::ok) env_.stats.drops.add(ResolveDrop::sa_wrong_path);
    return;
  }
  if (speaks_of_port(query)) port_.saw({{query.dgid, {}, local_.pkey}, result.said.as_of});
  if (stands(query, result)) env_.stats.activity.add(Activity::path_removed, cache_.erase(query));
}

void PathLearner::learn_path(const PathQuery& query, const Candidate& said, std::optional<Requester> user) {
  const PathRecord& path = said.path;
  port_.saw({place_of(path), said.as_of});
  if (!query.constraints.sl) port_.features().saw_sl(path.sl, said.as_of);
  // The port is there, whatever the SA has said to other questions.
  failures_.erase_if(env_.now(), [&](const PathQuery& other) {
    return other.dgid ? other.dgid.guid == path.dgid.guid : other.dlid == path.dlid;
  });
  // What was asked under another prefix would never be found again.
  if (!query.dgid || query.dgid == path.dgid) cache_.store(query, said, user);
}

bool PathLearner::stands(const PathQuery& query, const PathResult& failure, TimePoint answered) const {
  // That the port is there does not speak against a constraint that cannot be met.
  const Gid gid = failure.conclusive() && speaks_of_port(query) ? query.dgid : Gid{};
  return port_.trust().judge(Denial{gid, local_.pkey, failure.said.as_of, answered});
}

std::optional<PathResult> PathLearner::recent_failure(const PathQuery& query) const {
  std::optional<PathResult> failure = failures_.find(query, env_.now());
  // As all facts, it is as old as its request. A slow SA itself keeps a client's loop from turning quickly.
  if (failure && (env_.now() - failure->said.as_of >= failures_.kMemory || !stands(query, *failure)))
    failure.reset();
  return failure;
}

}  // namespace acmd
