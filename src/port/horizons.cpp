#include "port/horizons.h"

namespace acmd {

PortHorizons::OfGid& PortHorizons::record(Gid gid, TimePoint at) {
  if (by_gid_.size() >= kLimit) {
    const auto time_of = [](const OfGid& each) { return std::max(each.any, each.sighting).at(); };
    forgotten_.move_to(fold_older_half(by_gid_, time_of).at());
  }
  ++changes_;
  latest_.move_to(at);
  return by_gid_[gid];
}

void PortHorizons::move(Gid gid, TimePoint at) { record(gid, at).any.move_to(at); }

void PortHorizons::move(Lid lid, TimePoint at) {
  ++changes_;
  latest_.move_to(at);
  if (OfLid& known = by_lid_[lid]; !known.arrival.hides(at)) known = {Horizon{at}, {}};
}

void PortHorizons::sighted(Gid gid, Lid lid, TimePoint at) {
  OfGid& known = record(gid, at);
  if (known.sighting.hides(at)) return;
  // What another's arrival there has hidden stays hidden.
  if (const auto found = by_lid_.find(lid); found != by_lid_.end()) {
    const OfLid& place = found->second;
    if (place.newcomer && place.newcomer != gid.guid) known.any.move_to(place.arrival.at());
  }
  if (known.lid != lid) {
    // It has been elsewhere, even for a path that happens to name this LID.
    known.any.move_to(known.sighting.at());
    if (known.lid) vacate(known.lid, gid.guid, at);
    if (OfLid& place = by_lid_[lid]; !place.arrival.hides(at))
      place = {Horizon{at}, gid.guid, static_cast<bool>(known.lid)};
  } else if (port_.hides(known.sighting.at())) {
    // It may have been anywhere since, and another port here.
    if (OfLid& place = by_lid_[lid]; !place.arrival.hides(at)) place = {Horizon{at}, gid.guid};
  } else if (const auto found = by_lid_.find(lid); found != by_lid_.end()) {
    // Another port has moved here since this one was last seen, so it may have moved back. A virtual function
    // that joins its siblings comes from nowhere.
    OfLid& place = found->second;
    const bool displaced =
        place.from_elsewhere && place.newcomer != gid.guid && known.sighting < place.arrival;
    if (displaced && !place.arrival.hides(at)) place = {Horizon{at}, gid.guid};
  }
  known.sighting.move_to(at);
  known.lid = lid;
}

void PortHorizons::took(Lid lid, Guid own, TimePoint at) {
  move(lid, at);
  by_lid_[lid] = {Horizon{at}, own, /*from_elsewhere=*/true};
}

// Virtual functions move with their port, and most of them run no daemon that would say so.
void PortHorizons::vacate(Lid lid, Guid leaver, TimePoint at) {
  OfLid& place = by_lid_[lid];
  const bool taken_over = place.from_elsewhere && place.newcomer != leaver;
  if (!taken_over && !place.arrival.hides(at)) place = {Horizon{at}, {}};
}

Horizon PortHorizons::look_up(Gid gid, Lid lid) const {
  Horizon horizon = forgotten_;
  if (const auto found = by_gid_.find(gid); found != by_gid_.end()) {
    horizon.move_to(found->second.any.at());
    if (found->second.lid != lid) horizon.move_to(found->second.sighting.at());
  }
  if (const auto found = by_lid_.find(lid); found != by_lid_.end() && found->second.newcomer != gid.guid) {
    horizon.move_to(found->second.arrival.at());
  }
  return horizon;
}

Horizon PortHorizons::of_absence(Gid gid, Lid lid) const {
  Horizon horizon = port_;
  // Only a sign of life counts, or two such answers would each hide the other.
  if (const auto found = by_gid_.find(gid); found != by_gid_.end())
    horizon.move_to(found->second.sighting.at());
  if (const auto found = by_lid_.find(lid); found != by_lid_.end() && found->second.newcomer) {
    horizon.move_to(found->second.arrival.at());
  }
  return horizon;
}

bool PortHorizons::displaced(Gid gid, Lid lid, TimePoint since) const {
  const auto found = by_lid_.find(lid);
  if (found == by_lid_.end()) return false;
  const OfLid& place = found->second;
  return place.from_elsewhere && place.newcomer != gid.guid && place.arrival.hides(since);
}

Lid PortHorizons::sighted_since(Gid gid, TimePoint since) const {
  const auto found = by_gid_.find(gid);
  return found != by_gid_.end() && found->second.sighting.hides(since) ? found->second.lid : Lid{};
}

}  // namespace acmd
