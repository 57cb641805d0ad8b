// The one door by which the SA's word on a path comes in: to a question, a renewal or a check, or in a table.
#pragma once

#include "paths/verifier.h"

namespace acmd {

class PathLearner : private PathScope {
 public:
  PathLearner(const PathScope& scope, PathCache& cache, Verifier& verifier)
      : PathScope(scope), cache_(cache), verifier_(verifier) {}

  // `user` has asked for it.
  void learn(const PathQuery& query, const PathResult& result, std::optional<Requester> user);

  // Whether nothing that was seen since speaks against a failure. `answered` is as in a Denial.
  bool stands(const PathQuery& query, const PathResult& failure, TimePoint answered = TimePoint::min()) const;
  std::optional<PathResult> recent_failure(const PathQuery& query) const;
  void forget_failures() { failures_.clear(); }

 private:
  void learn_path(const PathQuery& query, const Candidate& said, std::optional<Requester> user);

  PathCache& cache_;
  Verifier& verifier_;
  RecentFailures<PathQuery, PathResult> failures_;
  Lid foreign_slid_;  // Of the last answer, where that was not this port's.
};

}  // namespace acmd
