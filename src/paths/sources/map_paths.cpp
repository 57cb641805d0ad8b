#include "paths/sources/map_paths.h"

#include <algorithm>
#include <utility>

#include "paths/sources/path_key.h"

namespace acmd {

void MapPaths::follow_source(const LocalEnd& before) {
  if (!local_.pkey.same_partition(before.pkey) || local_.gid != before.gid) return start_over();
  if (feed_) feed_->greet(/*had_publisher=*/false);
}

void MapPaths::start_over() {
  const bool had_publisher = feed_ && feed_->finder().expected();
  feed_.reset();
  if (env_.map_link == nullptr || !local_.pkey) return;
  feed_.emplace(env_, port_, local_.pkey, counts_, [this] { on_feed_news(); }).greet(had_publisher);
}

void MapPaths::on_feed_news() {
  if (const MapFeed::Held* const held = feed_.value().held(); held != nullptr && held->head.random_sls)
    port_.trust().note(observed::SlChoice{/*random=*/true, env_.now()});
  news_.notify();
}

bool MapPaths::current() const {
  if (!feed_ || !feed_->leased()) return false;
  const MapFeed::Held& held = *feed_->held();
  return !port_.trust().horizon().hides(held.lease.since) && held.head.sm_lid == port_.info().sm_lid &&
         env_.now() - held.lease.since < env_.path_term.end;
}

// IPoIB's questions have no service ID.
bool MapPaths::leads_to_publisher(const PathQuery& query) const {
  const PublisherFinder::Found* const found = feed_ ? feed_->finder().found() : nullptr;
  return found != nullptr && query.dgid == Gid{local_.gid.prefix, found->offer.publisher} &&
         !QosFields::of(query.constraints);
}

std::optional<Candidate> MapPaths::find_in_offer(const PathQuery& query) const {
  const PublisherFinder::Found& found = *feed_.value().finder().found();
  PathRecord path{.dgid = query.dgid,
                  .sgid = local_.gid,
                  .dlid = found.lid,
                  .slid = port_.info().lid,
                  .pkey = local_.pkey};
  if (!found.offer.path) return std::nullopt;
  found.offer.path->write_to(path);
  if (!already_meets(path, query)) return std::nullopt;
  const TimePoint as_of = found.local_time(found.offer.uptime - found.offer.path_age);
  return Candidate{
      .path = path, .origin = PathOrigin::fabric_map, .as_of = as_of, .expires = as_of + map::kLease};
}

std::optional<Candidate> MapPaths::find(const PathQuery& query) const {
  const std::optional<Candidate> mapped = find_in_version(query);
  if (!leads_to_publisher(query) || current()) return mapped;
  const std::optional<Candidate> offered = find_in_offer(query);
  return offered && (!mapped || offered->as_of > mapped->as_of) ? offered : mapped;
}

std::optional<Candidate> MapPaths::find_in_version(const PathQuery& query) const {
  const MapFeed::Held* const held = feed_ ? feed_->held() : nullptr;
  if (held == nullptr) return std::nullopt;
  const PortInfo& port = port_.info();
  const std::optional<PathRecord> path = held->version.find({.sgid = port.gid,
                                                             .slid = query.slid ? query.slid : port.lid,
                                                             .dgid = query.dgid,
                                                             .dlid = query.dlid,
                                                             .pkey = local_.pkey,
                                                             .full_member = local_.pkey.is_full(),
                                                             .service_id = query.constraints.service_id,
                                                             .qos_class = query.constraints.qos_class});
  if (!path || !already_meets(*path, query)) return std::nullopt;
  return Candidate{.path = *path,
                   .origin = PathOrigin::fabric_map,
                   .as_of = held->lease.since,
                   .renew_from = held->lease.until - map::kLease / 2,
                   .expires = held->head.sm_lid == port.sm_lid ? held->lease.until : TimePoint::min(),
                   .shown = held->shown(path->dlid)};
}

bool MapPaths::count_unseen() {
  if (env_.now() - unseen_since_ >= kPresenceLease) {
    unseen_since_ = env_.now();
    unseen_ = 0;
  }
  return ++unseen_ > kWorthAHead;
}

bool MapPaths::renew_presence(Lid lid) {
  if (!count_unseen() || !feed_ || !current()) return false;
  feed_->renew_presence();
  return feed_->held()->shown(lid) > env_.now() - kPresenceLease;
}

bool MapPaths::take_check() {
  if (!feed_ || feed_->held() == nullptr || feed_->finder().found() != nullptr) return false;
  const MapFeed::Held& held = *feed_->held();
  if (std::exchange(diced_, held.head.version) == held.head.version ||
      env_.scheduler.random() % held.version.ends() >= kCheckers || !port_.savings().spend())
    return false;
  counts_.add(MapCount::check);
  return true;
}

void MapPaths::prefetch(const PathQuery& query, Reason reason) {
  if (!feed_ || (current() && reason != Reason::fresh)) return;
  if (feed_->renew()) wanted_.clear();
  if (reason != Reason::fresh) count_unseen();
  const std::pair destination{query.dgid, query.dlid};
  if (wanted_.size() < kWorthATurn && std::ranges::find(wanted_, destination) == wanted_.end())
    wanted_.push_back(destination);
}

bool MapPaths::prefetch_pending(const PathQuery& query) const {
  const std::optional<TimePoint> since = feed_ ? feed_->promising_since() : std::nullopt;
  if (!since || current() || env_.now() - std::max(*since, turn()) >= kLongestDetour) return false;
  // The fetch may need this very path.
  if (leads_to_publisher(query) && !feed_->finder().looking()) return false;
  if (*since - env_.now() > kLongestDetour / 2 && turn() < *since) return false;
  // No head can be from after what this port has only just seen, nor be younger than the clocks' skew.
  return !port_.trust().horizon().hides(env_.now() - map::kMaxSkew) && env_.path_term.end > map::kMaxSkew;
}

void MapPaths::on_compared(const Candidate& held, TimePoint as_of, Difference difference) {
  // The map may know of a change that came after the SA's answer, and a lapsed one promises nothing.
  if (!refutes_source(difference) || !current() || as_of < feed_.value().held()->arrived) return;
  counts_.add(MapCount::mismatch);
  feed_.value().distrust(fmt::format("the SA contradicts version {:.12} on the path to {}",
                                     feed_.value().held()->head.version, held.path.dgid));
}

MapView MapPaths::view() const {
  MapView view{.counts = counts_};
  if (!feed_) return view;
  view.has_source = feed_->has_source();
  view.not_offered = feed_->why_not_offered();
  view.error = feed_->error();
  const MapFeed::Held* const held = feed_->held();
  if (held != nullptr) {
    view.state = current() ? MapState::fresh : MapState::lapsed;
    view.location = held->location;
    view.version = held->head.version.to_string();
    view.age = env_.now() - (held->lease.until - std::min(held->head.lifetime, map::kLease));
    view.bytes = held->contents.size();
    view.whole = held->head.whole;
  }
  if (!view.error.empty() && !current()) view.state = MapState::unusable;
  return view;
}

}  // namespace acmd
