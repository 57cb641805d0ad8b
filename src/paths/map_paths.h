// The fabric map as a source of one endpoint's paths. One fresh head renews them all.
#pragma once

#include <functional>
#include <optional>

#include "paths/map_feed.h"
#include "paths/path_source.h"

namespace acmd {

class MapPaths final : public PathSource {
 public:
  // A question waits until the fetch has grown older by this, and then goes to the SA.
  static constexpr Duration kWait = 90ms;
  // Later questions wait in their turn until the fetch is this old. None waits for a map that has failed.
  static constexpr Duration kSlowFetch = 300ms;
  // About so many hosts of the whole fabric would check each version.
  static constexpr size_t kCheckers = 16;

  MapPaths(Environment& env, Port& port, std::function<void()> on_news);

  // Follows the port's GID and the endpoint's partition.
  void follow_source(PKey pkey);
  // Forgets everything, and takes up the environment's link.
  void start_over();

  // A client needs a path: fetches the map, or a newer head, where that is due.
  void keep_fresh();
  // A client gets the trusted path that peek() has just given.
  void use(const PathQuery& query);

  std::optional<Verdict> peek(const PathQuery& query, PathFact& fact) const override;
  bool promises(const PathQuery& query) override;
  void compare(const PathQuery& query, const PathResult& result) override;

  // Whether a path that the SA gave at `as_of` may have been withdrawn from the map since. Without this, the
  // cache would go on serving it for its own, much longer lease.
  bool outdates(TimePoint as_of) {
    return feed_ && env_.now() - as_of >= map::kLease && may_have_changed(as_of);
  }
  // All but the endpoint.
  MapView view() const;

 private:
  bool may_have_changed(TimePoint as_of);
  // One that answers the question, and that nothing seen since has contradicted.
  std::optional<PathRecord> match(const PathQuery& query) const;
  bool trusted() const;
  void check_by_chance(const PathQuery& query);
  void release_if_late();

  Environment& env_;
  Port& port_;
  std::function<void()> on_news_;
  PKey pkey_;
  Gid source_;
  Counters<MapCount> counts_;
  std::optional<MapFeed> feed_;
  map::Digest diced_;  // The last version for which chance has decided on a check.
  Ticket check_;
  Duration late_at_{};  // The fetch's age at which the present wait ends.
  Timer wait_timer_;
  Timer release_timer_;  // Runs while those who have waited enough go to the SA.
};

}  // namespace acmd
