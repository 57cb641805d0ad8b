#include "paths/sources/map_paths.h"

#include <algorithm>
#include <utility>

#include "paths/sources/path_key.h"

namespace acmd {

MapPaths::MapPaths(Environment& env, Port& port, std::function<void()> on_news)
    : env_(env), port_(port), on_news_(std::move(on_news)) {}

void MapPaths::follow_source(PKey pkey) {
  const bool same = pkey.same_partition(pkey_) && port_.info().gid == source_;
  pkey_ = pkey;
  source_ = port_.info().gid;
  if (!same) start_over();
}

void MapPaths::start_over() {
  feed_.reset();
  if (env_.map_link == nullptr || !pkey_) return;
  feed_.emplace(env_, port_, pkey_, counts_, [this] {
    if (const MapFeed::Held* const held = feed_.value().held(); held != nullptr && held->head.random_sls)
      port_.trust().note(observed::SlChoice{/*random=*/true, env_.now()});
    on_news_();
  });
}

bool MapPaths::current() const {
  if (!feed_ || !feed_->leased()) return false;
  const MapFeed::Held& held = *feed_->held();
  return !port_.trust().horizon().hides(held.lease.since) && held.head.sm_lid == port_.info().sm_lid &&
         env_.now() - held.lease.since < env_.path_term.end;
}

std::optional<Candidate> MapPaths::find(const PathQuery& query) const {
  const MapFeed::Held* const held = feed_ ? feed_->held() : nullptr;
  if (held == nullptr) return std::nullopt;
  const PortInfo& port = port_.info();
  const std::optional<PathRecord> path = held->version.find({.sgid = port.gid,
                                                             .slid = query.slid ? query.slid : port.lid,
                                                             .dgid = query.dgid,
                                                             .dlid = query.dlid,
                                                             .pkey = pkey_,
                                                             .full_member = pkey_.is_full(),
                                                             .service_id = query.constraints.service_id,
                                                             .qos_class = query.constraints.qos_class});
  if (!path || !already_meets(*path, query.constraints)) return std::nullopt;
  return Candidate{.path = *path,
                   .origin = PathOrigin::fabric_map,
                   .as_of = held->lease.since,
                   .renew_from = held->lease.until - map::kLease / 2,
                   .expires = held->head.sm_lid == port.sm_lid ? held->lease.until : TimePoint::min()};
}

void MapPaths::on_served(const PathQuery& /*query*/, const Candidate& /*served*/, Requester /*requester*/) {
  counts_.add(MapCount::answer);
}

bool MapPaths::take_check() {
  const MapFeed::Held& held = *feed_.value().held();
  if (std::exchange(diced_, held.head.version) == held.head.version ||
      env_.scheduler.random() % held.version.ends() >= kCheckers || !port_.savings().spend())
    return false;
  counts_.add(MapCount::check);
  return true;
}

void MapPaths::prefetch(const PathQuery& /*query*/, Reason reason) {
  if (feed_ && (!current() || reason == Reason::fresh)) feed_->renew();
}

bool MapPaths::prefetch_pending(const PathQuery& /*query*/) const {
  const std::optional<TimePoint> since =
      feed_ && feed_->error().empty() ? feed_->fetching_since() : std::nullopt;
  // No head can be from after what this port has only just seen, nor be younger than the clocks' skew.
  const bool of_use =
      !port_.trust().horizon().hides(env_.now() - map::kMaxSkew) && env_.path_term.end > map::kMaxSkew;
  return since && env_.now() - *since < kLongestDetour && !current() && of_use;
}

void MapPaths::on_compared(const Candidate& held, Difference difference, TimePoint as_of) {
  // The map may know of a change that came after the SA's answer, and a lapsed one promises nothing.
  if (!refutes_source(difference) || !current() || as_of < feed_.value().held()->arrived) return;
  counts_.add(MapCount::mismatch);
  feed_.value().distrust(fmt::format("the SA contradicts version {:.12} on the path to {}",
                                     feed_.value().held()->head.version, held.path.dgid));
}

MapView MapPaths::view() const {
  MapView view{.counts = counts_};
  if (!feed_) return view;
  view.error = feed_->error();
  const MapFeed::Held* const held = feed_->held();
  if (held != nullptr) {
    view.state = current() ? MapState::fresh : MapState::lapsed;
    view.location = env_.map_link->locations()[held->location];
    view.version = held->head.version.to_string();
    view.age = env_.now() - held->lease.since - map::kMaxSkew;
    view.bytes = held->contents.size();
    view.whole = held->head.whole;
  }
  if (!view.error.empty() && !current()) view.state = MapState::unusable;
  return view;
}

}  // namespace acmd
