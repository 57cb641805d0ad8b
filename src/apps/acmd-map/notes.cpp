#include "apps/acmd-map/notes.h"

#include <nlohmann/json.hpp>

#include "control/records.h"

namespace acmd::publisher {
namespace {

// A round that fails can take as long as a request's time-out.
constexpr Duration kReportLife = 30s;

// An object, which is empty where the file is missing or damaged.
Json read_note(const Folder& folder, std::string_view file) {
  Json json = Json::parse(folder.note(file).value_or(std::vector<uint8_t>{}), nullptr, false);
  return json.is_object() ? json : Json::object();
}

Json json_of_end(const SlowCable::End& end) {
  return {{"name", printable(end.description)}, {"lid", end.lid.value}, {"port", end.port}};
}

std::string describe_end(const Json& end) {
  return fmt::format("{} (LID {}) port {}", end.value("name", ""), end.value("lid", 0), end.value("port", 0));
}

void add_serving(Json& report, const Serving& serving) {
  report["hosts"] = serving.hosts;
  report["urls"] = serving.urls;
  if (!serving.resting.empty()) report["resting"] = serving.resting;
  if (!serving.problem.empty()) report["not_served"] = serving.problem;
}

}  // namespace

Status without_tenants(Status status) {
  const auto is_tenant = [](const auto& each) { return each.first != kDefaultPKey; };
  map::Head all{.seen = map::WallTime::max(), .rows = 100, .rows_wanted = 100, .whole = true};
  for (const auto& each : status.partitions) {
    if (!is_tenant(each)) continue;
    const map::Head head = each.second.head.value_or(map::Head{});
    all.seen = std::min(all.seen, head.seen);
    all.rows = std::min(all.rows, percent_of_paths(head.rows, head.rows_wanted));
    all.whole = all.whole && head.whole;
  }
  if (std::erase_if(status.partitions, is_tenant) > 0) status.partitions[PKey{}].head = all;
  return status;
}

std::string partition_label(PKey partition) { return partition ? partition.to_string() : "tenants"; }

uint32_t percent_of_paths(uint32_t rows, uint32_t rows_wanted) {
  return rows >= rows_wanted ? 100 : static_cast<uint32_t>(uint64_t{100} * rows / rows_wanted);
}

Json json_of_head(const map::Head& head, std::string_view state, map::WallTime now) {
  return {{"pkey", partition_label(head.partition)},
          {"state", state},
          {"rows", head.rows},
          {"rows_wanted", head.rows_wanted},
          {"seen", to_seconds(head.seen.time_since_epoch())},
          {"age", json_seconds(now - head.seen)},
          {"version", head.version.to_string()},
          {"bytes", head.version_size + head.base_size},
          {"patch_bytes", head.base_size != 0 ? head.version_size : 0},
          {"sm_lid", head.sm_lid.value},
          {"sm_guid", head.sm_guid.to_string()}};
}

std::string public_status_text(const Status& status, const Serving& serving, map::WallTime now) {
  Json report{{"ready", !status.partitions.empty()}, {"partitions", Json::array()}};
  for (const auto& [pkey, partition] : status.partitions) {
    const auto age = partition.head ? partition.head->age(now) : fail("it has no head");
    const map::Head head = partition.head.value_or(map::Head{.partition = pkey});
    Json& entry = report["partitions"].emplace_back(json_of_head(head,
                                                                 !age         ? "stale"
                                                                 : head.whole ? "whole"
                                                                              : "filling",
                                                                 now));
    if (!pkey) entry.erase("version");
    if (!age) entry["problem"] = age.error();
    if (!age || !head.whole) report["ready"] = false;
  }
  if (!status.reading.empty()) report["reading"] = {{"what", status.reading}, {"share", status.share_read}};
  add_serving(report, serving);
  return report.dump();
}

std::string report_text(const Status& status, const Serving& serving, map::WallTime now) {
  Json report{{"reported", to_seconds(now.time_since_epoch())},
              {"unmapped", Json::array()},
              {"incomplete", Json::array()},
              {"slow_cables", Json::array()}};
  if (!status.error.empty()) report["problem"] = status.error;
  if (!status.reading.empty()) report["reading"] = {{"what", status.reading}, {"share", status.share_read}};
  for (const auto& [pkey, why] : status.unmapped)
    report["unmapped"].push_back({{"pkey", pkey.to_string()}, {"problem", why}});
  for (const auto& [pkey, partition] : status.partitions) {
    if (!partition.problem.empty() && !status.unmapped.contains(pkey))
      report["incomplete"].push_back({{"pkey", pkey.to_string()}, {"problem", partition.problem}});
  }
  for (const SlowCable& cable : status.slow_cables) {
    report["slow_cables"].push_back({{"from", json_of_end(cable.one)},
                                     {"to", json_of_end(cable.other)},
                                     {"gbps", cable.capacity.rate().mbps() / 1000.0},
                                     {"mtu", Mtu{cable.capacity.mtu}.bytes()},
                                     {"share", cable.share}});
  }
  add_serving(report, serving);
  return report.dump();
}

Json read_report(const Folder& folder) {
  Json report = read_note(folder, kReportFile);
  const double age = to_seconds(map::wall_now().time_since_epoch()) - report.value("reported", 0.0);
  return age < to_seconds(kReportLife) && !folder.withdrawn() ? report : Json::object();
}

// What is printed may have come from a URL.
void print_partition(const Json& partition) {
  const auto text = [&](const char* name) { return printable(partition.value(name, "")); };
  fmt::print("partition {}: {}", text("pkey"), text("state"));
  if (partition.contains("problem")) return fmt::print(" ({})\n", text("problem"));
  const std::chrono::duration<double> age{std::clamp(partition.value("age", 0.0), 0.0, 1e9)};
  fmt::print(", {}% of the paths, {} old",
             percent_of_paths(partition.value("rows", 0U), partition.value("rows_wanted", 0U)),
             human(std::chrono::round<Duration>(age)));
  if (partition.contains("version")) fmt::print(", version {:.12}", text("version"));
  fmt::print("\n");
}

void print_report(const Json& report) {
  if (report.contains("resting")) {
    fmt::print("{}\n", printable(report.value("resting", "")));
  } else if (report.contains("not_served")) {
    fmt::print("hosts cannot find the map: {}\n", printable(report.value("not_served", "")));
  } else if (const Json urls = report.value("urls", Json::array()); !urls.empty()) {
    const size_t hosts = report.value("hosts", 0U);
    fmt::print("serving {} host{} at {}\n", hosts, hosts == 1 ? "" : "s",
               printable(urls.at(0).get<std::string>()));
  }
  for (const Json& each : report.value("unmapped", Json::array()))
    fmt::print("partition {}: no map ({})\n", each.value("pkey", ""), each.value("problem", ""));
  for (const Json& each : report.value("incomplete", Json::array()))
    fmt::print("partition {}: {}\n", each.value("pkey", ""), each.value("problem", ""));
  if (report.contains("problem")) fmt::print("the map is not renewed: {}\n", report.value("problem", ""));
  if (report.contains("reading")) {
    const Json& reading = report["reading"];
    fmt::print("reading {}: {:.0f}%\n", printable(reading.value("what", "")),
               100 * reading.value("share", 0.0));
  }
  for (const Json& cable : report.value("slow_cables", Json::array())) {
    fmt::print("slow cable: {} to {}, at {:g} Gb/s and MTU {}, slows {:.3g}% of the paths\n",
               describe_end(cable.at("from")), describe_end(cable.at("to")), cable.value("gbps", 0.0),
               cable.value("mtu", 0), 100 * cable.value("share", 0.0));
  }
}

std::string names_text(const std::map<Lid, Node>& nodes) {
  nlohmann::json names = nlohmann::json::object();
  for (const auto& [lid, node] : nodes) {
    names[node.guid.to_string()] = printable(node.description);
    for (const auto& [block, alias] : node.aliases) names[alias.to_string()] = printable(node.description);
  }
  return names.dump();
}

HostNames::HostNames(const Folder& folder) {
  const auto names =
      nlohmann::json::parse(folder.note(kNamesFile).value_or(std::vector<uint8_t>{}), nullptr, false);
  if (!names.is_object()) return;
  for (const auto& entry : names.items()) {
    const std::optional<Guid> guid = Guid::parse(entry.key());
    if (guid && entry.value().is_string()) names_[*guid] = entry.value().get<std::string>();
  }
}

std::string_view HostNames::of(Guid guid) const {
  const auto found = names_.find(guid);
  return found == names_.end() ? std::string_view{} : found->second;
}

}  // namespace acmd::publisher
