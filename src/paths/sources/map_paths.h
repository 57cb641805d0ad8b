// The fabric map as a source of one endpoint's paths. One fresh head renews them all.
#pragma once

#include <optional>
#include <vector>

#include "map/client/map_feed.h"
#include "paths/sources/path_source.h"

namespace acmd {

class MapPaths final : public PathSource {
 public:
  // About so many hosts of the whole fabric would check each version.
  static constexpr size_t kCheckers = 16;

  // A turn behind a crowd of hosts takes about as long as the SA would for so many paths of each.
  static constexpr size_t kWorthATurn = 4;

  // A head costs about as much as so many probes.
  static constexpr size_t kWorthAHead = 16;

  using PathSource::PathSource;

  // Follows the port's GID and the endpoint's partition.
  void follow_source(const LocalEnd& before);
  // Forgets everything but whether there was a publisher, and takes up the environment's link.
  void start_over();

  std::optional<Candidate> find(const PathQuery& query) const override;
  void on_served(const Candidate&, Requester) override { counts_.add(MapCount::answer); }
  // Fetches the map, or a newer head, where that is due.
  void prefetch(const PathQuery& query, Reason reason) override;
  bool prefetch_pending(const PathQuery& query) const override;
  // One of its paths needs new evidence of its destination. Where many do, it fetches a head, and returns
  // whether that is likely to come in place of a probe.
  bool renew_presence(Lid lid);
  // Where the publisher is at work for a crowd or on this host's fetch, and the SA would take longer still:
  // this host's turn. A question's detour counts from then.
  TimePoint turn() const { return feed_ && wanted_.size() >= kWorthATurn ? feed_->turn() : TimePoint::min(); }
  void on_compared(const Candidate& held, TimePoint as_of, Difference difference) override;
  // Whether chance has it that this host holds the path that was just served against the SA. A folder or a
  // URL may have anybody's map. A publisher that signs its heads compares them with this fabric's SA itself.
  bool take_check();

  // A question has waited for the map in vain.
  void count_late() { counts_.add(MapCount::late); }

  std::optional<MapSignpost> signpost() { return feed_ ? feed_->signpost() : std::nullopt; }

  // All but the endpoint.
  MapView view() const;
  MapFeed* feed() { return feed_ ? &*feed_ : nullptr; }

 private:
  // Whether a head vouches for the version at present.
  bool current() const;
  std::optional<Candidate> find_in_version(const PathQuery& query) const;
  std::optional<Candidate> find_in_offer(const PathQuery& query) const;
  bool leads_to_publisher(const PathQuery& query) const;
  void on_feed_news();
  // Counts a question that lacks evidence, and returns whether there have been many within a second.
  bool count_unseen();

  Counters<MapCount> counts_;
  std::optional<MapFeed> feed_;
  std::vector<std::pair<Gid, Lid>> wanted_;  // The first few destinations since the last fetch began.
  size_t unseen_ = 0;
  TimePoint unseen_since_;
  map::Digest diced_;  // The last version for which chance has decided on a check.
};

}  // namespace acmd
