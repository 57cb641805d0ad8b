#include "apps/acmd-map/notes.h"

#include <nlohmann/json.hpp>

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

}  // namespace

std::string report_text(const Status& status, map::WallTime now) {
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
  return report.dump();
}

Json read_report(const Folder& folder) {
  Json report = read_note(folder, kReportFile);
  const double age = to_seconds(map::wall_now().time_since_epoch()) - report.value("reported", 0.0);
  return age < to_seconds(kReportLife) && !folder.withdrawn() ? report : Json::object();
}

void print_report(const Json& report) {
  for (const Json& each : report.value("unmapped", Json::array()))
    fmt::print("partition {}: no map ({})\n", each.value("pkey", ""), each.value("problem", ""));
  for (const Json& each : report.value("incomplete", Json::array()))
    fmt::print("partition {}: {}\n", each.value("pkey", ""), each.value("problem", ""));
  if (report.contains("problem")) fmt::print("the map is not renewed: {}\n", report.value("problem", ""));
  if (report.contains("reading")) {
    const Json& reading = report["reading"];
    fmt::print("reading {}: {:.0f}%\n", reading.value("what", ""), 100 * reading.value("share", 0.0));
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
