// Gets one endpoint a version of the fabric map, and a lease on it. It acts only when asked to.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/map_link.h"
#include "map/format/version.h"
#include "port/port.h"
#include "status/map_view.h"

namespace acmd {

class MapFeed {
 public:
  struct Held {
    std::vector<uint8_t> contents;
    map::Version version;
    map::Head head;
    map::Lease lease;
    size_t location = 0;
    TimePoint arrived;  // When the version did, which later heads do not change.
  };

  // The publisher writes no more heads than that.
  static constexpr Duration kLeastInterval = 1s;

  // `on_news` is called at the end of each fetch, good or bad.
  MapFeed(Environment& env, Port& port, PKey pkey, Counters<MapCount>& counts, std::function<void()> on_news);

  // Kept past its lease, for when the SA is out.
  const Held* held() const { return held_ ? &*held_ : nullptr; }
  bool leased() const { return held_ && env_.now() < held_->lease.until; }
  // Why the last fetch brought no lease. Empty where it did, or where there was none yet.
  const std::string& error() const { return error_; }
  // When the fetch that is under way began.
  std::optional<TimePoint> fetching_since() const { return fetch_ ? std::optional{began_} : std::nullopt; }

  // Fetches a head, unless one is under way or it is too soon.
  void renew();
  // Drops the version, and takes no lease on it again.
  void distrust(const std::string& why);

 private:
  struct Rejected {
    map::Digest version;
    std::string why;
  };

  void fetch_head();
  Result<> take_head(Bytes file);
  Result<> take_version(const map::Head& head, map::Lease lease, std::vector<uint8_t> contents);
  void succeed();
  void try_next(const std::string& why);
  void set_error(std::string error);

  Environment& env_;
  Port& port_;
  MapLink& link_;
  PKey pkey_;
  Counters<MapCount>& counts_;
  std::function<void()> on_news_;
  std::optional<Held> held_;
  std::vector<std::optional<Rejected>> rejected_;  // For each location. It is not downloaded again.
  size_t location_ = 0;                            // Stays with the last that served.
  std::vector<std::string> failures_;              // Of this round.
  std::string error_;
  TimePoint began_;
  TimePoint not_before_;
  Backoff backoff_{2s, 30s};
  Ticket fetch_;
};

}  // namespace acmd
