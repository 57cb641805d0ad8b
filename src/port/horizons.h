// What one port has seen happen: for each destination, how old a path may be and still be trusted.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "ib/ids.h"
#include "trust/horizon.h"

namespace acmd {

// Its LIDs are base LIDs.
class PortHorizons {
 public:
  static constexpr size_t kLimit = 131'072;

  // A new SM, the link's return or a change of QoS: any path may have changed.
  void move_all(TimePoint at) { port_.move_to(at); }
  // A trap, "no path", or another path than was known.
  void move(Gid gid, TimePoint at);
  void move(Lid lid, TimePoint at);
  // The port was at this LID. That hides only what says otherwise. Virtual functions share their port's LID,
  // so it takes a newcomer to a LID, or a leaver, to hide the others' paths to it.
  void sighted(Gid gid, Lid lid, TimePoint at);
  // This port has moved there.
  void took(Lid lid, Guid own, TimePoint at);

  // It counts up with each change of a destination's horizon, and is never zero.
  uint64_t changes() const { return changes_; }
  Horizon of_port() const { return port_; }
  // For a path from `as_of` that leads to this GID at this LID, leaving the port's own horizon aside.
  Horizon of_destination(Gid gid, Lid lid, TimePoint as_of) const {
    return latest_.hides(as_of) ? look_up(gid, lid) : Horizon{};
  }
  Horizon of_path(Gid gid, Lid lid, TimePoint as_of) const {
    return std::max(port_, of_destination(gid, lid, as_of));
  }
  // For the news that there is no such path. Either may be zero.
  Horizon of_absence(Gid gid, Lid lid) const;
  // Whether another port has moved to this LID since.
  bool displaced(Gid gid, Lid lid, TimePoint since) const;
  // Where the port has shown itself since, or zero.
  Lid sighted_since(Gid gid, TimePoint since) const;

 private:
  struct OfGid {
    Horizon any;
    Horizon sighting;
    Lid lid;
  };
  struct OfLid {
    Horizon arrival;
    Guid newcomer;
    bool from_elsewhere = false;
  };

  OfGid& record(Gid gid, TimePoint at);
  void vacate(Lid lid, Guid leaver, TimePoint at);
  Horizon look_up(Gid gid, Lid lid) const;

  Horizon port_;
  uint64_t changes_ = 1;
  Horizon latest_;     // Of all below.
  Horizon forgotten_;  // Covers those that had to go.
  absl::flat_hash_map<Gid, OfGid> by_gid_;
  absl::flat_hash_map<Lid, OfLid> by_lid_;
};

}  // namespace acmd
