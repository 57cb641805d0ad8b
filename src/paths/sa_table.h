// One table of all paths from the port, fetched into the cache where that costs the SA less than the single
// queries would.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "paths/path_learner.h"
#include "paths/table_cost.h"

namespace acmd {

class SaTable : private PathScope {
 public:
  // Below this, finding out what a table costs would itself add too much.
  static constexpr size_t kLeastBurst = 40;
  static constexpr Duration kBurstTime = 2s;
  // When a job starts, all its hosts have their burst together, and their tables would take the SA longer
  // than anyone waits. The time that a single query takes shows how many hosts are asking. Each fetches with
  // a chance so small that their tables together add about this much to the SA's queue.
  static constexpr Duration kSharedTableTime = 200ms;

  SaTable(const PathScope& scope, PathCache& cache, PathLearner& learner)
      : PathScope(scope), cache_(cache), learner_(learner) {}

  // Drops a fetch, and allows the next.
  void start_over();
  // A question that needs the SA, now or as a renewal. A burst goes on for as long as others are waiting.
  void note_miss(const PathQuery& query, bool others_waiting);
  // The SA has answered one, which may start a fetch.
  void note_answer(const PathQuery& query, Duration latency);
  // Whether a table that would answer it is about to be there.
  bool pending(const PathQuery& query) const {
    return ((fetch_ && env_.now() - fetch_began_ < kLongestDetour) || load_timer_.running()) &&
           kind_of(query) == kind_;
  }

 private:
  // The constraints of the table that would answer it.
  std::optional<PathConstraints> kind_of(PathQuery query) const;
  bool worth_counting(const PathConstraints& kind) const;
  void on_reply(const SaReply& reply);
  void load_slice();

  PathCache& cache_;
  PathLearner& learner_;
  TableCost cost_{port_};
  absl::flat_hash_map<PathConstraints, size_t> misses_;
  double chance_ = 0;  // Starts at random below 1, and grows with each answer. At 1 it is this host's turn.
  TimePoint burst_start_;
  TimePoint not_before_;
  Horizon failed_under_;  // The port's. A new SM may well have tables.
  Backoff failure_backoff_{2min, 1h};

  PathConstraints kind_;
  Ticket fetch_;
  TimePoint fetch_began_;
  std::vector<PathRecord> records_;
  size_t loaded_ = 0;
  std::optional<TimePoint> as_of_;
  Timer load_timer_{env_.scheduler, [this] { load_slice(); }};
};

}  // namespace acmd
