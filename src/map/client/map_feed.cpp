#include "map/client/map_feed.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "map/format/fetch_protocol.h"

namespace acmd {
namespace {

// After the helper has reported a silent server, and before questions would give up on the map.
constexpr Duration kProgressInterval = map::kSilence + 25ms;

}  // namespace

MapFeed::MapFeed(Environment& env, Port& port, PKey pkey, Counters<MapCount>& counts,
                 std::function<void()> on_news)
    : env_(env),
      port_(port),
      link_(*env.map_link),
      pkey_(pkey),
      counts_(counts),
      on_news_(std::move(on_news)),
      finder_(env, port, pkey, [this] { on_look(); }),
      locations_(link_.setting().locations),
      greeting_(env.scheduler,
                [this] {
                  if (finder_.outcome() == PublisherFinder::Outcome::unasked && finder_.may_look())
                    finder_.look({});
                }),
      turn_timer_(env.scheduler, [this] { fetch_head(); }),
      progress_timer_(env.scheduler, [this] { check_progress(); }) {}

bool MapFeed::has_source() const {
  return link_.setting() != MapSetting{} || finder_.expected() || finder_.found() != nullptr;
}

std::string_view MapFeed::why_not_offered() const {
  switch (finder_.outcome()) {
    case PublisherFinder::Outcome::withdrawn: return "it is withdrawn";
    case PublisherFinder::Outcome::nothing: return "the publisher has no map for this port in this partition";
    default: return {};
  }
}

std::optional<TimePoint> MapFeed::promising_since() const {
  return error_.empty() && (!finder_.looking() || finder_.expected()) ? began_ : std::nullopt;
}

void MapFeed::greet(bool had_publisher) {
  if (had_publisher) finder_.expect();
  if (discovers() && !finder_.expected() && finder_.outcome() == PublisherFinder::Outcome::unasked &&
      !env_.options.observe_only)
    greeting_.start(env_.scheduler.jitter(port_.spread()));
}

void MapFeed::renew_presence() {
  if (!offer_ || !held_) return;
  // Where the publisher or this host is slow, more heads would make it slower.
  renew(std::max({map::kServedInterval, kIntervalPerPort * static_cast<Duration::rep>(held_->version.ends()),
                  std::min(2 * last_took_, kLeastInterval)}));
}

bool MapFeed::renew(Duration least_interval) {
  const bool too_soon = env_.now() < not_before_ || (leased() && env_.now() - least_interval < last_ended_);
  if (began_ || (too_soon && !(discovers() && finder_.new_sm()))) return false;
  const PublisherFinder::Found* const found = finder_.found();
  // For the first fetch, and after a rest, a new offer gives this host its turn and the path to the
  // publisher.
  const bool old = found == nullptr || !offer_ ||
                   env_.now() - found->made >= (leased() ? kOfferRenewal : PublisherFinder::kInterval);
  looked_ = discovers() && old && (finder_.looking() || finder_.may_look());
  if (discovers() && found == nullptr && !looked_) return false;
  began_ = env_.now();
  failures_.clear();
  looked_ ? look() : begin_fetch();
  return true;
}

void MapFeed::look() {
  // Another publisher deserves a chance, and a wait.
  if (finder_.new_sm()) {
    error_.clear();
    backoff_.reset();
  }
  if (finder_.looking()) return;
  finder_.look({.will_fetch = !leased(), .held_base = held_ ? map::base_of(held_->head) : 0});
}

void MapFeed::on_look() {
  using enum PublisherFinder::Outcome;
  const PublisherFinder::Found* const found = finder_.found();
  if (finder_.outcome() == withdrawn) held_.reset();
  if (!began_) {
    if (found != nullptr) link_.prepare(found->offer.locations.front());
    return;
  }
  if (found != nullptr) {
    const bool same = offer_ && offer_->offer.secret == found->offer.secret &&
                      offer_->offer.locations == found->offer.locations;
    if (same && !failures_.empty()) return give_up(absl::StrJoin(failures_, "; "));
    failures_.clear();
    begin_fetch();
    return on_news_();
  }
  const std::vector<Guid>& named = link_.setting().publishers;
  if (!named.empty() && !finder_.expected())
    return give_up(fmt::format("no publisher answers at {}", fmt::join(named, " or ")));
  // Most fabrics have no publisher, so that is no fault.
  if (std::exchange(offer_, {})) {
    env_.log.info(Topic::fabric, "{} P_Key {}: the fabric map is {}", port_.info().id, pkey_,
                  finder_.outcome() == withdrawn ? "withdrawn" : "no longer offered");
  }
  error_.clear();
  began_.reset();
  on_news_();
}

void MapFeed::begin_fetch() {
  if (!discovers()) return fetch_head();
  offer_ = *finder_.found();
  if (locations_ != offer_->offer.locations) {
    locations_ = offer_->offer.locations;
    location_ = 0;
    rejected_.clear();
  }
  link_.prepare(locations_[location_]);
  if (looked_ && finder_.outcome() == PublisherFinder::Outcome::offer) began_ = turn_ = offer_->turn;
  offer_->turn > env_.now() ? turn_timer_.start(offer_->turn - env_.now()) : fetch_head();
}

MapLocation MapFeed::location() const {
  return {locations_[location_], offer_ ? offer_->offer.secret.to_string() : ""};
}

void MapFeed::fetch_head() {
  counts_.add(MapCount::head);
  if (!leased()) progress_timer_.start(kProgressInterval);
  fetch_ = link_.fetch_head(location(), pkey_, [this](const Result<std::vector<uint8_t>>& file) {
    const Result<> taken = file.and_then([this](Bytes bytes) {
      return (offer_ ? map::verify(bytes, offer_->offer.key) : bytes).and_then([this](Bytes head) {
        return take_head(head);
      });
    });
    if (!taken) try_next(taken.error());
  });
}

void MapFeed::check_progress() {
  if (!began_ || env_.now() - *began_ >= kLongestFetch || !link_.hears_server(locations_[location_])) return;
  turn_ = env_.now();
  progress_timer_.start(kProgressInterval);
}

Result<map::Lease> MapFeed::lease_of(const map::Head& head) const {
  if (!offer_) return head.lease(port_.info(), pkey_, link_.wall_now(), env_.now());
  return head.lease(port_.info(), pkey_, offer_->local_time(head.uptime), env_.now());
}

// Without an offer only wall clocks date a head, and they do so too loosely for it to show a port.
TimePoint MapFeed::ports_shown(const map::Head& head) const {
  if (!offer_ || !head.shows_ports) return TimePoint::min();
  const TimePoint shown = offer_->local_time(head.uptime + head.shown_later);
  return shown <= env_.now() ? shown : TimePoint::min();
}

Result<> MapFeed::take_head(Bytes file) {
  const Result<map::Head> head = map::Head::parse(file);
  if (!head) return tl::unexpected(head.error());
  if (head->withdrawn && held_ && held_->location == locations_[location_]) held_.reset();
  const Result<map::Lease> lease = lease_of(*head);
  if (!lease) return tl::unexpected(lease.error());
  if (distrusted_ && distrusted_->version == head->version) return tl::unexpected(distrusted_->why);
  if (const auto rejected = rejected_.find(locations_[location_]);
      rejected != rejected_.end() && rejected->second.version == head->version) {
    return tl::unexpected(rejected->second.why);
  }

  // A cache may give the same head again, or an older one. Whatever the wall clocks say, that extends no
  // lease.
  const bool shows_later =
      held_ && head->uptime == held_->head.uptime && head->shown_later > held_->head.shown_later;
  const bool no_newer =
      held_ && (offer_ ? lease->since <= held_->lease.since && !shows_later
                       : head->seen <= held_->head.seen && (leased() || head->seen == held_->head.seen));
  if (no_newer) {
    if (!leased()) return fail("it is not renewed");
  } else if (held_ && head->version == held_->head.version) {
    held_->head = *head;
    held_->lease = *lease;
    held_->ports_shown = ports_shown(*head);
    held_->location = locations_[location_];
  } else {
    counts_.add(MapCount::version);
    fetch_ = link_.fetch_version(
        location(), *head, [this, head = *head, lease = *lease](Result<std::vector<uint8_t>> contents) {
          const Result<> taken =
              contents ? take_version(head, lease, std::move(*contents)) : tl::unexpected(contents.error());
          taken ? succeed() : try_next(taken.error());
        });
    return {};
  }
  succeed();
  return {};
}

Result<> MapFeed::take_version(const map::Head& head, map::Lease lease, std::vector<uint8_t> contents) {
  Result<map::Version> version = map::Version::open(contents, head);
  if (version && !version->lists(port_.info().gid)) version = fail("it does not list this port");
  if (!version) {
    rejected_[locations_[location_]] = {head.version, version.error()};
    return tl::unexpected(version.error());
  }
  // The publisher may have seen QoS come or go before this host has.
  const std::optional<SaFeatures>& features = port_.features().last();
  if (features && features->qos != (version->qos() != map::Qos::off)) port_.features().doubt(env_.now());
  held_ = Held{std::move(contents), std::move(*version),   head,      lease,
               ports_shown(head),   locations_[location_], env_.now()};
  env_.log.verbose(Topic::fabric, "{} P_Key {}: fetched version {:.12} of the fabric map in {}",
                   port_.info().id, pkey_, head.version, human(env_.now() - began_.value()));
  return {};
}

void MapFeed::succeed() {
  fetch_.reset();
  // Questions that have waited for this may still need a probe.
  if (progress_timer_.running()) turn_ = env_.now();
  progress_timer_.stop();
  backoff_.reset();
  finder_.confirm();
  not_before_ = {};
  last_took_ = env_.now() - std::exchange(began_, {}).value();
  last_ended_ = env_.now();
  if (!failures_.empty() && error_.empty()) {
    env_.log.info(Topic::fabric, "{} P_Key {}: the fabric map now comes from {}, since {}", port_.info().id,
                  pkey_, printable(locations_[location_]), failures_.front());
  }
  set_error({});
  on_news_();
}

void MapFeed::try_next(const std::string& why) {
  counts_.add(MapCount::failure);
  failures_.push_back(fmt::format("{}: {}", printable(locations_[location_]), why));
  location_ = (location_ + 1) % locations_.size();
  if (failures_.size() < locations_.size()) return fetch_head();
  fetch_.reset();
  // The publisher may have ended, or started again with a new key.
  if (discovers() && finder_.may_look() && !std::exchange(looked_, true)) return look();
  give_up(absl::StrJoin(failures_, "; "));
}

void MapFeed::give_up(std::string why) {
  began_.reset();
  not_before_ = env_.now() + backoff_.next(env_.scheduler);
  set_error(std::move(why));
  on_news_();
}

std::optional<MapSignpost> MapFeed::signpost() {
  if (!discovers()) return MapSignpost{{locations_[signposts_++ % locations_.size()], ""}};
  const PublisherFinder::Found* const found = finder_.found();
  const bool fresh = found != nullptr && env_.now() - found->made < kOfferRenewal;
  if (!fresh) {
    if (has_source() && !finder_.looking() && finder_.may_look()) finder_.look({});
    return std::nullopt;
  }
  const map::Offer& offer = found->offer;
  return MapSignpost{{offer.locations[signposts_++ % offer.locations.size()], offer.secret.to_string()},
                     offer.key};
}

void MapFeed::distrust(const std::string& why) {
  distrusted_ = {held_.value().head.version, why};
  held_.reset();
  set_error(why);
}

void MapFeed::set_error(std::string error) {
  if (error_.empty() && !error.empty()) {
    env_.log.warning(Topic::fabric, "{} P_Key {}: the fabric map is not used: {}", port_.info().id, pkey_,
                     error);
  } else if (!error_.empty() && error.empty()) {
    env_.log.info(Topic::fabric, "{} P_Key {}: the fabric map is used again", port_.info().id, pkey_);
  }
  error_ = std::move(error);
  error_at_ = env_.now();
}

}  // namespace acmd
