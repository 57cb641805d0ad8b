// acmd-map status and show, which need no port.
#include <nlohmann/json.hpp>

#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/notes.h"
#include "control/records.h"
#include "map/origin/origin.h"

namespace acmd::publisher {
namespace {

struct Condition {
  PKey partition;
  Result<map::Head> head;
  std::string state;
  std::string problem;
};

Condition condition_of(const Folder& folder, PKey partition) {
  const Result<map::Head> head = folder.head(partition);
  if (!head) return {partition, head, "damaged", head.error()};
  if (const auto age = head->age(map::wall_now()); !age) {
    return {partition, head, head->withdrawn ? "withdrawn" : "stale", age.error()};
  }
  if (const auto loaded = folder.load(*head); !loaded) return {partition, head, "damaged", loaded.error()};
  return {partition, head, head->whole ? "whole" : "filling", ""};
}

Result<std::vector<Condition>> conditions_of(const Folder& folder) {
  const auto partitions = folder.partitions();
  if (!partitions) return tl::unexpected(partitions.error());
  if (partitions->empty()) return fail("{} holds no map", folder.name());
  std::vector<Condition> all;
  map::WallTime latest;
  for (const PKey partition : *partitions) {
    const Condition& each = all.emplace_back(condition_of(folder, partition));
    if (each.problem.empty()) latest = std::max(latest, each.head->seen);
  }
  // A publisher that renews the others has given these up.
  for (Condition& each : all) {
    if (each.head && latest - each.head->seen > map::kLease) each.state = "retired";
  }
  return all;
}

Json json_of(const Condition& condition) {
  Json json = condition.head && !condition.head->withdrawn
                  ? json_of_head(*condition.head, condition.state, map::wall_now())
                  : Json{{"pkey", condition.partition.to_string()}, {"state", condition.state}};
  if (!condition.problem.empty()) json["problem"] = condition.problem;
  return json;
}

Result<Json> status_of_folder(const Folder& files) {
  Json report = read_report(files);
  const auto found = conditions_of(files);
  // A publisher that has no head yet has its report to say why.
  if (!found && report.empty()) return tl::unexpected(found.error());
  const std::vector<Condition> all = found.value_or(std::vector<Condition>{});
  report["ready"] = found && std::ranges::all_of(all, [](const Condition& each) {
                      return each.state == "whole" || each.state == "retired";
                    });
  report["partitions"] = Json::array();
  for (const Condition& each : all) report["partitions"].push_back(json_of(each));
  return report;
}

Result<Json> status_at(const std::string& url) {
  constexpr size_t kMaxStatus = 16 << 20;
  constexpr long kTimeoutMs = 5000;
  const auto file = web_origin(url, "")->read(std::string{kStatusFile}, kMaxStatus, kTimeoutMs);
  if (!file) return fail("{}: {}", printable(url), printable(file.error()));
  const Json got = Json::parse(
      *file, [](int depth, Json::parse_event_t, Json&) { return depth < 4; }, false);
  if (!got.is_object() || !got.contains("ready")) return fail("{} is no publisher", printable(url));
  Json report = Json::object();
  for (const char* name : {"ready", "partitions", "reading", "hosts", "urls", "resting", "not_served"}) {
    if (got.contains(name)) report[name] = got[name];
  }
  return report;
}

void summarise(const Condition& condition, const map::Content& content, Json* json) {
  const map::Head& head = *condition.head;
  if (json != nullptr) {
    (*json)["ends"] = content.ends.size();
    (*json)["qos"] = name_of(content.profiles.qos);
    for (const map::QosProfileTable& table : content.tables) {
      (*json)["profiles"].push_back({{"source_classes", table.height}, {"destination_classes", table.width}});
    }
    return;
  }
  fmt::print(
      "  subnet {:#018x}, from the SM {} at LID {}\n  {} GUIDs with their LIDs, in {} bytes; QoS is {}\n",
      head.prefix, head.sm_guid, head.sm_lid, content.ends.size(), head.version_size + head.base_size,
      name_of(content.profiles.qos));
  for (size_t i = 0; i < content.tables.size(); ++i) {
    fmt::print("  profile {}: classes of sources {}, of destinations {}\n", i, content.tables[i].height,
               content.tables[i].width);
  }
}

// Calls `visit` with each answer that a host would get.
void each_path(const map::Version& version, const map::Content& content, const ShowOptions& options,
               const std::function<void(const PathRecord&)>& visit) {
  const auto ask = [&](const map::Question& question) {
    if (const auto path = version.find(question)) visit(*path);
  };
  for (const map::End from : content.ends) {
    map::Question question{.sgid = {content.prefix, from.guid},
                           .slid = from.lid,
                           .pkey = content.partition,
                           .service_id = options.fields.service_id,
                           .qos_class = options.fields.qos_class};
    if (options.from && options.from->first != question.sgid && options.from->second != from.lid) continue;
    if (options.to) {
      std::tie(question.dgid, question.dlid) = *options.to;
      ask(question);
      continue;
    }
    for (const map::End to : content.ends) {
      question.dgid = {content.prefix, to.guid};
      question.dlid = to.lid;
      ask(question);
    }
  }
}

// Prints as it goes, since there can be billions. Returns whether there was one.
bool print_paths(const map::Version& version, const map::Content& content, const HostNames& names,
                 const ShowOptions& options) {
  const auto named = [&names](Gid gid) {
    const std::string_view name = names.of(gid.guid);
    return name.empty() ? gid.to_string() : fmt::format("{} ({})", name, gid);
  };
  bool any = false;
  each_path(version, content, options, [&](const PathRecord& path) {
    if (options.json) {
      Json json = acmd::json_of(path);
      json["source_name"] = names.of(path.sgid.guid);
      json["destination_name"] = names.of(path.dgid.guid);
      fmt::print("{}\n{}", any ? "," : "", json.dump());
    } else {
      fmt::print("  {} LID {} to {} LID {}: SL {}, MTU {}, {}, lifetime {}\n", named(path.sgid), path.slid,
                 named(path.dgid), path.dlid, path.sl, path.mtu.value, path.rate.value, path.lifetime.value);
    }
    any = true;
  });
  return any;
}

}  // namespace

Result<bool> status(const std::string& location, bool json) {
  const bool is_url = location.starts_with("http://") || location.starts_with("https://");
  return (is_url ? status_at(location) : status_of_folder(Folder{location})).map([json](const Json& report) {
    if (json) {
      fmt::print("{}\n", report.dump(2));
    } else {
      for (const Json& each : report.value("partitions", Json::array())) print_partition(each);
      print_report(report);
    }
    return report.value("ready", false);
  });
}

Result<bool> show(const std::string& folder, const ShowOptions& options) {
  const Folder files{folder};
  auto all = conditions_of(files);
  if (!all) return tl::unexpected(all.error());
  if (options.partition) {
    std::erase_if(*all,
                  [&](const Condition& each) { return !each.partition.same_partition(*options.partition); });
    if (all->empty()) return fail("{} holds no map of the partition {}", files.name(), *options.partition);
  }
  const bool paths = options.paths || options.from || options.to;
  const HostNames names{files};
  bool found = false;
  const char* separator = "";
  if (options.json) fmt::print("{{\"partitions\":[");
  for (const Condition& each : *all) {
    const auto loaded = each.head.and_then([&](const map::Head& head) { return files.load(head); });
    const map::Content content = loaded ? loaded->version.content() : map::Content{};
    Json json = json_of(each);
    if (!options.json) print_partition(json);
    if (loaded) summarise(each, content, options.json ? &json : nullptr);
    if (options.json) {
      std::string text = json.dump();
      text.pop_back();  // The object stays open for its paths.
      fmt::print("{}\n{}{}", std::exchange(separator, ","), text, paths ? ",\"paths\":[" : "");
    }
    if (loaded && (!paths || print_paths(loaded->version, content, names, options))) found = true;
    if (options.json) fmt::print("{}}}", paths ? "]" : "");
  }
  if (options.json) fmt::print("]}}\n");
  return found;
}

}  // namespace acmd::publisher
