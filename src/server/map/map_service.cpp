#include "server/map/map_service.h"

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "control/records.h"

namespace acmd {
namespace {

Duration kill_after(long timeout_ms) { return std::chrono::milliseconds{timeout_ms * 3 / 2}; }

}  // namespace

MapService::MapService(EventLoop& loop, Resolver& resolver, const Options& options)
    : loop_(loop), resolver_(resolver) {
  std::error_code ignored;
  program_ = std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("acmd-fetch");
  configure(options);
}

void MapService::configure(const Options& options) {
  const std::string ca_file = options.fabric_map_ca.value_or("");
  if (options.fabric_map == locations_ && ca_file == ca_file_) return;
  resolver_.use_map(nullptr);
  locations_ = options.fabric_map;
  ca_file_ = ca_file;
  for (FetchHelper& helper : helpers_) helper.set_command({});
  if (locations().empty()) return;
  while (helpers_.size() < locations().size()) helpers_.emplace_back(loop_);
  for (size_t i = 0; i < locations().size(); ++i) {
    helpers_[i].set_command({program_, locations()[i], ca_file_});
  }
  helpers_.front().warm_up();
  resolver_.use_map(this);
}

Ticket MapService::fetch_head(size_t location, PKey partition, Done done) {
  std::array<uint8_t, sizeof partition.value> body{};
  store_be(body, 0, partition.value);
  return helpers_[location].ask(map::FetchKind::want_head, body, kill_after(map::kHeadTimeoutMs),
                                std::move(done));
}

Ticket MapService::fetch_version(size_t location, const map::Head& head, Done done) {
  return helpers_[location].ask(map::FetchKind::want_version, head.to_file(),
                                kill_after(map::kVersionTimeoutMs), std::move(done));
}

void MapService::add_status(Json& status) const {
  if (locations().empty()) return;
  Json& list = status["fabric_map"] = Json::array();
  for (const MapView& view : resolver_.maps()) {
    Json json{{"port", view.endpoint.port.to_string()},
              {"pkey", view.endpoint.partition.to_string()},
              {"state", name_of(view.state)},
              {"answers", view.counts[MapCount::answer]}};
    if (!view.error.empty()) json["problem"] = view.error;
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
  if (locations().empty()) return;
  for (const MapView& view : resolver_.maps()) {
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
  if (locations().empty()) return;
  for (const MapView& view : resolver_.maps()) {
    if (view.state != MapState::unusable) continue;
    findings.push_back(
        {FindingSeverity::warning, Check::map,
         fmt::format("{}: the fabric map is not used: {}", view.endpoint, view.error),
         "Paths come from the SA meanwhile. Run 'acmd-map status' where the map is published, and "
         "check this host's clock and its option fabric_map.",
         view.endpoint.port, view.endpoint.partition});
  }
}

}  // namespace acmd
