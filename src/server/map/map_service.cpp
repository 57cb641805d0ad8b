#include "server/map/map_service.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "control/records.h"
#include "io/helper_process.h"

namespace acmd {
namespace {

// Past this, a new location takes the helper that has rested longest. The option names no more.
constexpr size_t kMostFetchers = 8;

Duration kill_after(long timeout_ms) { return std::chrono::milliseconds{timeout_ms * 3 / 2}; }

}  // namespace

MapService::MapService(EventLoop& loop, Resolver& resolver, const Options& options)
    : loop_(loop), resolver_(resolver), program_(helper_program("acmd-fetch")) {
  configure(options);
}

void MapService::configure(const Options& options) {
  const std::string ca_file = options.fabric_map_ca.value_or("");
  if (options.fabric_map == words_ && ca_file == ca_file_) return;
  resolver_.use_map(nullptr);
  words_ = options.fabric_map;
  ca_file_ = ca_file;
  for (Fetcher& fetcher : fetchers_) {
    fetcher.base.clear();
    fetcher.helper.set_command({});
  }
  setting_ = {};
  for (const std::string& word : options.fabric_map) {
    if (word == "none") return;
    if (const std::optional<Guid> guid = Guid::parse(word)) {
      setting_.publishers.push_back(*guid);
    } else if (word != "auto") {
      setting_.locations.push_back(word);
    }
  }
  if (!setting_.locations.empty()) helper_for(setting_.locations.front()).warm_up();
  resolver_.use_map(this);
}

FetchHelper& MapService::helper_for(const std::string& base) {
  auto found = std::ranges::find(fetchers_, base, &Fetcher::base);
  if (found == fetchers_.end()) {
    found = std::ranges::min_element(fetchers_, {}, [](const Fetcher& each) {
      return std::tuple{!each.base.empty(), each.helper.busy(), each.used};
    });
    if (found == fetchers_.end() || found->helper.busy() ||
        (!found->base.empty() && fetchers_.size() < kMostFetchers)) {
      fetchers_.emplace_back(loop_);
      found = std::prev(fetchers_.end());
    }
    found->base = base;
    found->helper.set_command({program_, base, ca_file_});
  }
  found->used = loop_.scheduler().now();
  return found->helper;
}

void MapService::prepare(const std::string& base) {
  map::prepare_to_read();
  helper_for(base).warm_up();
}

Ticket MapService::ask_for_offer(const PortId& port, const OfferRequest& request, OfferDone done) {
  return offers_.ask(port, request, std::move(done));
}

Ticket MapService::fetch_head(const MapLocation& location, PKey partition, Done done) {
  std::array<uint8_t, sizeof partition.value> body{};
  store_be(body, 0, partition.value);
  return helper_for(location.base)
      .ask(map::FetchKind::want_head, map::FetchRequest{location.secret, body}.encode(),
           kill_after(map::kHeadTimeoutMs), std::move(done));
}

Ticket MapService::fetch_version(const MapLocation& location, const map::Head& head, Done done) {
  return helper_for(location.base)
      .ask(map::FetchKind::want_version,
           map::FetchRequest{location.secret, map::WantedVersion::encode(head)}.encode(),
           kill_after(map::kVersionTimeoutMs), std::move(done));
}

Ticket MapService::fetch_hints(Guid port, PKey partition, Done done) {
  const std::optional<MapSignpost> signpost = resolver_.map_signpost(port, partition);
  if (!signpost) return {};
  std::array<uint8_t, sizeof partition.value> body{};
  store_be(body, 0, partition.value);
  const auto verified = [key = signpost->key](Bytes file) {
    return (key ? map::verify(file, *key) : file).map([](Bytes hints) {
      return std::vector(hints.begin(), hints.end());
    });
  };
  return helper_for(signpost->location.base)
      .ask(map::FetchKind::want_hints, map::FetchRequest{signpost->location.secret, body}.encode(),
           kill_after(map::kVersionTimeoutMs),
           [verified, done = std::move(done)](const Result<std::vector<uint8_t>>& file) {
             done(file.and_then(verified));
           });
}

std::vector<MapView> MapService::views() const {
  std::vector<MapView> all = resolver_.maps();
  std::erase_if(all, [](const MapView& view) { return !view.has_source; });
  return all;
}

void MapService::add_status(Json& status) const {
  const std::vector<MapView> all = views();
  if (all.empty() && setting_ == MapSetting{}) return;
  Json& list = status["fabric_map"] = Json::array();
  for (const MapView& view : all) {
    Json json{{"port", view.endpoint.port.to_string()},
              {"pkey", view.endpoint.partition.to_string()},
              {"state", name_of(view.state)},
              {"answers", view.counts[MapCount::answer]}};
    if (!view.error.empty()) json["problem"] = view.error;
    if (!view.not_offered.empty()) json["not_offered"] = view.not_offered;
    if (view.age) {
      json["location"] = printable(view.location);
      json["version"] = view.version;
      json["age_seconds"] = json_seconds(*view.age);
      json["whole"] = view.whole;
    }
    list.push_back(std::move(json));
  }
}

void MapService::add_metrics(MetricsPage& page) const {
  for (const MapView& view : views()) {
    const std::string port = view.endpoint.port.to_string();
    const std::string pkey = view.endpoint.partition.to_string();
    const MetricsPage::Labels labels{{"port", port}, {"pkey", pkey}};
    page.gauge({"map_unusable", "1 where the last try to use the fabric map failed."},
               view.state == MapState::unusable, labels);
    view.counts.for_each([&](std::string_view event, uint64_t count) {
      page.counter({"map_events_total", "What has happened with the fabric map."}, count,
                   {{"port", port}, {"pkey", pkey}, {"event", event}});
    });
    if (!view.age) continue;
    page.gauge({"map_age_seconds", "How long ago the publisher found the held version true."},
               to_seconds(*view.age), labels);
    page.gauge({"map_bytes", "The memory that the held version takes."}, view.bytes, labels);
    // A number, since a label would make a new series of each version on each host.
    page.gauge({"map_version", "The first 12 hex digits of the held version's name, as a number."},
               std::stoull(view.version.substr(0, 12), nullptr, 16), labels);
  }
}

void MapService::add_findings(std::vector<Finding>& findings) const {
  for (const MapView& view : views()) {
    if (view.state != MapState::unusable) continue;
    findings.push_back(
        {FindingSeverity::warning, Check::map,
         fmt::format("{}: the fabric map is not used: {}", view.endpoint, view.error),
         "Paths come from the SA meanwhile. Run 'acmd-map status' where the map is published, and "
         "check that this host can reach that location. A map from a folder or a URL in the option "
         "fabric_map also needs a right clock.",
         view.endpoint.port, view.endpoint.partition});
  }
}

}  // namespace acmd
