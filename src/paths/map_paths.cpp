#include "paths/map_paths.h"

#include <algorithm>
#include <utility>

#include "paths/path_key.h"
#include "paths/path_request.h"

namespace acmd {
namespace {

// A fetch's age is in part a guess until its helper has had a processor, so it is read again soon.
constexpr Duration kLookAgain = 5ms;

}  // namespace

MapPaths::MapPaths(Environment& env, Port& port, std::function<void()> on_news)
    : env_(env),
      port_(port),
      on_news_(std::move(on_news)),
      wait_timer_(env.scheduler, [this] { release_if_late(); }),
      release_timer_(env.scheduler, [] {}) {}

void MapPaths::follow_source(PKey pkey) {
  const bool same = pkey.same_partition(pkey_) && port_.info().gid == source_;
  pkey_ = pkey;
  source_ = port_.info().gid;
  if (!same) start_over();
}

void MapPaths::start_over() {
  feed_.reset();
  check_.reset();
  late_at_ = {};  // Those who wait have no part in the next fetch.
  if (env_.map_link == nullptr || !pkey_) return;
  feed_.emplace(env_, port_, pkey_, counts_, [this] {
    wait_timer_.stop();
    on_news_();
  });
}

bool MapPaths::trusted() const {
  if (!feed_ || !feed_->leased()) return false;
  const MapFeed::Held& held = *feed_->held();
  return !port_.horizon().hides(held.lease.since) && held.head.sm_lid == port_.info().sm_lid;
}

void MapPaths::keep_fresh() {
  if (!feed_) return;
  MapFeed& feed = *feed_;
  if (!trusted() || feed.held()->lease.until - env_.now() < map::kLease / 2) feed.renew();
}

std::optional<PathRecord> MapPaths::match(const PathQuery& query) const {
  const MapFeed::Held* const held = feed_ ? feed_->held() : nullptr;
  const PortInfo& port = port_.info();
  if (held == nullptr) return std::nullopt;
  std::optional<PathRecord> path = held->version.find({.sgid = port.gid,
                                                       .slid = query.slid ? query.slid : port.lid,
                                                       .dgid = query.dgid,
                                                       .dlid = query.dlid,
                                                       .pkey = pkey_,
                                                       .full_member = pkey_.is_full(),
                                                       .service_id = query.constraints.service_id,
                                                       .qos_class = query.constraints.qos_class});
  if (!path || !already_meets(*path, query.constraints)) return std::nullopt;
  const TimePoint since = held->lease.since;
  if (port_.horizons().of_destination(path->dgid, path->dlid.base(port.lmc), since).hides(since))
    path.reset();
  return path;
}

std::optional<Verdict> MapPaths::peek(const PathQuery& query, PathFact& fact) const {
  const std::optional<PathRecord> path = match(query);
  if (!path) return std::nullopt;
  const MapFeed::Held& held = *feed_.value().held();
  fact = {*path, PathOrigin::fabric_map, held.lease.since};
  return trusted() ? Verdict::serve : Verdict::confirm;
}

void MapPaths::use(const PathQuery& query) {
  counts_.add(MapCount::answer);
  if (diced_ != feed_.value().held()->head.version) check_by_chance(query);
}

bool MapPaths::may_have_changed(TimePoint as_of) {
  keep_fresh();
  const MapFeed& feed = feed_.value();
  return feed.leased() ? as_of < feed.held()->arrived : feed.error().empty();
}

bool MapPaths::promises(const PathQuery& /*query*/) {
  if (!feed_ || trusted() || !feed_->error().empty() || release_timer_.running()) return false;
  // No head can be from after what this port has only just seen.
  if (port_.horizon().hides(env_.now() - map::kMaxSkew)) return false;
  if (wait_timer_.running()) return true;
  const std::optional<Duration> age = feed_->fetch_age();
  if (!age || *age >= kSlowFetch) return false;
  late_at_ = *age + kWait;
  wait_timer_.start(kWait);
  return true;
}

void MapPaths::release_if_late() {
  const std::optional<Duration> age = feed_ ? feed_->fetch_age() : std::nullopt;
  if (age && *age < late_at_) return wait_timer_.start(std::min(late_at_ - *age, kLookAgain));
  counts_.add(MapCount::late);
  // The news is acted on from a timer, and timers run in order.
  on_news_();
  release_timer_.start({});
}

void MapPaths::check_by_chance(const PathQuery& query) {
  const MapFeed::Held& held = *feed_.value().held();
  diced_ = held.head.version;
  if (env_.scheduler.random() % held.version.ends() >= kCheckers) return;
  counts_.add(MapCount::check);
  PathQuery whole = query;
  whole.sgid = port_.info().gid;
  whole.pkey = pkey_;
  check_ = ask_sa(port_, whole, Requester::daemon(), /*background=*/true,
                  [this, query](const PathResult& result) { compare(query, result); });
}

void MapPaths::compare(const PathQuery& query, const PathResult& result) {
  std::optional<PathRecord> path = trusted() ? match(query) : std::nullopt;
  if (!path || (!result.ok() && result.failure != Failure::no_path)) return;
  const MapFeed::Held& held = *feed_.value().held();
  // The map may know of a change that came after the SA's answer.
  if (result.fact.as_of < held.arrived) return;
  const PathRecord& said = result.fact.value;
  if (held.head.random_sls) path->sl = said.sl;
  if (result.ok() && same_attributes(*path, said)) return;
  counts_.add(MapCount::mismatch);
  feed_.value().distrust(
      fmt::format("the SA contradicts version {:.12} on the path to {}", held.head.version, path->dgid));
}

MapView MapPaths::view() const {
  MapView view{.counts = counts_};
  if (!feed_) return view;
  view.error = feed_->error();
  const MapFeed::Held* const held = feed_->held();
  if (held != nullptr) {
    view.state = trusted() ? MapState::fresh : MapState::lapsed;
    view.location = env_.map_link->locations()[held->location];
    view.version = held->head.version.to_string();
    view.age = env_.now() - held->lease.since - map::kMaxSkew;
    view.bytes = held->contents.size();
    view.whole = held->head.whole;
  }
  if (!view.error.empty() && !trusted()) view.state = MapState::unusable;
  return view;
}

}  // namespace acmd
