// Gets one endpoint a version of the fabric map, and a lease on it. Once it knows whether there is a
// publisher, it acts only when asked to.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "map/client/publisher_finder.h"
#include "map/format/version.h"
#include "status/map_view.h"

namespace acmd {

class MapFeed {
 public:
  struct Held {
    // When the port at this LID was last known to be there.
    TimePoint shown(Lid lid) const {
      return std::binary_search(head.absent.begin(), head.absent.end(), lid) ? TimePoint::min() : ports_shown;
    }

    std::vector<uint8_t> contents;
    map::Version version;
    map::Head head;
    map::Lease lease;
    TimePoint ports_shown;
    std::string location;
    TimePoint arrived;  // When the version did, which later heads do not change.
  };

  // Between two fetches for a new lease.
  static constexpr Duration kLeastInterval = 1s;
  // For each port of the map, between two fetches for new evidence of the ports. All hosts together then ask
  // for at most 10,000 heads a second.
  static constexpr Duration kIntervalPerPort = 100us;
  // No question waits for a fetch that has taken longer, however well its server answers.
  static constexpr Duration kLongestFetch = 1s;
  // A host that stays busy asks for a new offer so often, since secrets change and clocks drift.
  static constexpr Duration kOfferRenewal = 5min;

  // `on_news` is called with each offer, and at the end of each fetch, good or bad.
  MapFeed(Environment& env, Port& port, PKey pkey, Counters<MapCount>& counts, std::function<void()> on_news);

  // Kept past its lease, for when the SA is out.
  const Held* held() const { return held_ ? &*held_ : nullptr; }
  bool leased() const { return held_ && env_.now() < held_->lease.until; }
  // Why the last fetch brought no lease. Empty where it did, where there was none yet, and with no publisher.
  const std::string& error() const { return error_; }
  TimePoint error_at() const { return error_at_; }
  bool fetching() const { return began_.has_value(); }
  const PublisherFinder& finder() const { return finder_; }
  // Whether the option names a map, or a publisher has been found.
  bool has_source() const;
  // Empty unless a publisher has answered, and has no map for this endpoint.
  std::string_view why_not_offered() const;
  // When the fetch that is under way began, or will. Empty where none is, or where it is unlikely to bring a
  // map.
  std::optional<TimePoint> promising_since() const;
  // The turn in the publisher's offer. It moves on for as long as the server keeps answering, and to the end
  // of that fetch, within kLongestFetch.
  TimePoint turn() const { return turn_; }

  // The port has come up. One look, beside what it now asks of the SA, tells whether questions should wait
  // for the next.
  void greet(bool had_publisher);
  // Fetches a head, unless one is under way or it is too soon. Returns whether it has begun to.
  bool renew(Duration least_interval = kLeastInterval);
  // The same, for a head that shows the ports. Does nothing where none could.
  void renew_presence();
  // Each call names the next location. Empty where none is known yet, or the offer is old: a new one is then
  // asked for, if there is a publisher.
  std::optional<MapSignpost> signpost();
  // Drops the version, and takes no lease on it again.
  void distrust(const std::string& why);

 private:
  struct Rejected {
    map::Digest version;
    std::string why;
  };

  bool discovers() const { return link_.setting().locations.empty(); }
  void look();
  void on_look();
  void begin_fetch();
  MapLocation location() const;
  void fetch_head();
  void check_progress();
  Result<> take_head(Bytes file);
  Result<map::Lease> lease_of(const map::Head& head) const;
  TimePoint ports_shown(const map::Head& head) const;
  Result<> take_version(const map::Head& head, map::Lease lease, std::vector<uint8_t> contents);
  void succeed();
  void try_next(const std::string& why);
  void give_up(std::string why);
  void set_error(std::string error);

  Environment& env_;
  Port& port_;
  MapLink& link_;
  PKey pkey_;
  Counters<MapCount>& counts_;
  std::function<void()> on_news_;
  PublisherFinder finder_;
  std::optional<Held> held_;
  std::optional<Rejected> distrusted_;
  std::map<std::string, Rejected> rejected_;  // By location. It is not downloaded again.
  std::vector<std::string> locations_;
  size_t location_ = 0;  // Stays with the last that served.
  size_t signposts_ = 0;
  std::string error_;
  TimePoint error_at_;
  TimePoint not_before_;                     // After a failure.
  TimePoint last_ended_ = TimePoint::min();  // Of the last round that succeeded.
  Duration last_took_{};
  Backoff backoff_{2s, 30s};
  Timer greeting_;

  // Of this round.
  std::optional<TimePoint> began_;
  bool looked_ = false;
  std::optional<PublisherFinder::Found> offer_;
  std::vector<std::string> failures_;
  TimePoint turn_ = TimePoint::min();
  Timer turn_timer_;
  Timer progress_timer_;
  Ticket fetch_;
};

}  // namespace acmd
