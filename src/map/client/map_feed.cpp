#include "map/client/map_feed.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

namespace acmd {

MapFeed::MapFeed(Environment& env, Port& port, PKey pkey, Counters<MapCount>& counts,
                 std::function<void()> on_news)
    : env_(env),
      port_(port),
      link_(*env.map_link),
      pkey_(pkey),
      counts_(counts),
      on_news_(std::move(on_news)),
      rejected_(link_.locations().size()) {}

void MapFeed::renew() {
  if (fetch_ || env_.now() < not_before_) return;
  began_ = env_.now();
  failures_.clear();
  fetch_head();
}

void MapFeed::fetch_head() {
  counts_.add(MapCount::head);
  fetch_ = link_.fetch_head(location_, pkey_, [this](const Result<std::vector<uint8_t>>& file) {
    const Result<> taken = file.and_then([this](Bytes bytes) { return take_head(bytes); });
    if (!taken) try_next(taken.error());
  });
}

Result<> MapFeed::take_head(Bytes file) {
  const Result<map::Head> head = map::Head::parse(file);
  if (!head) return tl::unexpected(head.error());
  if (head->withdrawn && held_ && held_->location == location_) held_.reset();
  const Result<map::Lease> lease = head->lease(port_.info(), pkey_, link_.wall_now(), env_.now());
  if (!lease) return tl::unexpected(lease.error());
  if (const auto& rejected = rejected_[location_]; rejected && rejected->version == head->version) {
    return tl::unexpected(rejected->why);
  }

  // A cache may give the same head again, or an older one. Whatever the clocks say, that extends no lease.
  if (held_ && head->seen <= held_->head.seen && (leased() || head->seen == held_->head.seen)) {
    if (!leased()) return fail("it is not renewed");
  } else if (held_ && head->version == held_->head.version) {
    held_->head = *head;
    held_->lease = *lease;
    held_->location = location_;
  } else {
    counts_.add(MapCount::version);
    fetch_ = link_.fetch_version(
        location_, *head, [this, head = *head, lease = *lease](Result<std::vector<uint8_t>> contents) {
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
    rejected_[location_] = {head.version, version.error()};
    return tl::unexpected(version.error());
  }
  // The publisher may have seen QoS come or go before this host has.
  const std::optional<SaFeatures>& features = port_.features().last();
  if (features && features->qos != (version->qos() != map::Qos::off)) port_.features().doubt(env_.now());
  held_ = Held{std::move(contents), *version, head, lease, location_, env_.now()};
  env_.log.verbose(Topic::fabric, "{} P_Key {}: fetched version {:.12} of the fabric map in {}",
                   port_.info().id, pkey_, head.version, human(env_.now() - began_));
  return {};
}

void MapFeed::succeed() {
  fetch_.reset();
  backoff_.reset();
  not_before_ = std::min(began_ + kLeastInterval, held_.value().lease.until);
  if (!failures_.empty() && error_.empty()) {
    env_.log.info(Topic::fabric, "{} P_Key {}: the fabric map now comes from {}, since {}", port_.info().id,
                  pkey_, printable(link_.locations()[location_]), failures_.front());
  }
  set_error({});
  on_news_();
}

void MapFeed::try_next(const std::string& why) {
  counts_.add(MapCount::failure);
  failures_.push_back(fmt::format("{}: {}", printable(link_.locations()[location_]), why));
  location_ = (location_ + 1) % link_.locations().size();
  if (failures_.size() < link_.locations().size()) return fetch_head();
  fetch_.reset();
  not_before_ = env_.now() + backoff_.next(env_.scheduler);
  set_error(absl::StrJoin(failures_, "; "));
  on_news_();
}

void MapFeed::distrust(const std::string& why) {
  for (auto& rejected : rejected_) rejected = {held_.value().head.version, why};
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
}

}  // namespace acmd
