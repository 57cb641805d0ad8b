// Holds the SA's answers against what the sources have. That is all there is to an audit, to observe_only,
// and to the checks of the map and the route file.
#pragma once

#include <functional>
#include <vector>

#include "paths/path_queries.h"
#include "paths/sources/path_sources.h"

namespace acmd {

class Verifier : private PathScope {
 public:
  // Where an SA picks one of two SLs at random, so many like answers in a row come once in 256 tries.
  static constexpr unsigned kSlRepeats = 8;
  // Further differences are not followed up while the SA is being asked.
  static constexpr size_t kMostUnsettled = 64;

  using Outcome = std::function<void(Difference)>;

  Verifier(const PathScope& scope, PathSources& sources, PathQueries& queries)
      : PathScope(scope), sources_(sources), queries_(queries) {}

  // Tells each source, and the port's trust, what this answer says about its path.
  void check_sources(const PathQuery& query, const PathResult& result);
  // Calls `done` at once. For a difference in the SL alone, it first asks the SA a few times more.
  void compare(const PathQuery& query, const PathRecord& held, const PathResult& result, Outcome done);
  void abandon();

 private:
  // One source's path, against the SA's answer.
  struct Finding {
    PathSource& source;
    const Candidate& held;
    Difference difference;
    Judgement judgement;
  };

  // To the source, or where QoS may explain it, to the SA's features.
  void report(const Finding& finding, const PathQuery& query, const PathResult& result);
  // Whether all older paths to that destination are in doubt. `same_key`: a cache files the answer in its
  // place.
  bool contradicts(const Finding& finding, const PathQuery& query, const PathRecord& said,
                   bool same_key) const;
  void repeat(const PathQuery& query, uint8_t sl, unsigned times, bool changed = false);
  void settle(bool random);

  PathSources& sources_;
  PathQueries& queries_;
  std::vector<Outcome> unsettled_;
  Ticket repeat_;
};

}  // namespace acmd
