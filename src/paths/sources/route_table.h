// The route file's paths. The file is the site's own word, kept to spare the SA: it is served without asking
// while one of its paths, checked once a lease, agrees with the SA.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "config/entries.h"
#include "paths/sources/gid_page.h"
#include "paths/sources/path_source.h"

namespace acmd {

class RouteTable final : public PathSource {
 public:
  // The SA's answers are dated by their questions. One from this shortly before the file may be the newer.
  static constexpr Duration kOverlap = 250ms;

  using PathSource::PathSource;

  // Follows the port. The routes are for one GID and LID of it.
  void follow_source(const LocalEnd& before);
  // Replaces those of an earlier call. A file that the SA has contradicted gives none.
  void load(const std::vector<RouteEntry>& routes, TimePoint written);

  std::optional<Candidate> find(const PathQuery& query) const override;
  void on_served(const Candidate& served, Requester requester) override;
  // One question goes to the SA as the file's check, and the others wait for that.
  void prefetch(const PathQuery& query, Reason reason) override;
  bool prefetch_pending(const PathQuery& query) const override;
  void on_compared(const Candidate& held, TimePoint as_of, Difference difference) override;
  // Whether the path that was just served should be renewed. One speaks for the whole file, so of those that
  // are not in steady use, only the first is.
  bool take_renewal(const Candidate& served);

  // Each of these returns how many routes went.
  size_t erase(Gid dgid) { return dgid.prefix == local_.gid.prefix ? routes_.erase(dgid.guid) : 0; }
  size_t clear();

  size_t size() const { return routes_.size(); }
  void list(GidPage& page) const;

 private:
  struct Route {
    RouteEntry entry;
    TimePoint used_since;
    mutable Use use;
  };

  bool in_steady_use(const Route& route) const;

  absl::flat_hash_map<Guid, Route> routes_;
  absl::flat_hash_map<Lid, Guid> by_lid_;
  TimePoint written_;
  TimePoint checked_ = TimePoint::min();
  TimePoint next_renewal_;
  Horizon found_wrong_;
  PathQuery check_;
  TimePoint check_ends_;
};

}  // namespace acmd
