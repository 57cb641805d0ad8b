// acmd-map status and show, which need only the files.
#include <nlohmann/json.hpp>

#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/notes.h"
#include "control/records.h"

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
  Json json{{"pkey", condition.partition.to_string()}, {"state", condition.state}};
  if (!condition.problem.empty()) json["problem"] = condition.problem;
  if (!condition.head || condition.head->withdrawn) return json;
  const map::Head& head = *condition.head;
  json["rows"] = head.rows;
  json["rows_wanted"] = head.rows_wanted;
  json["seen"] = to_seconds(head.seen.time_since_epoch());
  json["age"] = json_seconds(map::wall_now() - head.seen);
  json["version"] = head.version.to_string();
  json["bytes"] = head.version_size + head.base_size;
  json["patch_bytes"] = head.base_size != 0 ? head.version_size : 0;
  json["sm_lid"] = head.sm_lid.value;
  json["sm_guid"] = head.sm_guid.to_string();
  return json;
}

void print_condition(const Condition& condition) {
  fmt::print("partition {}: {}", condition.partition, condition.state);
  if (!condition.problem.empty()) return fmt::print(" ({})\n", condition.problem);
  const map::Head& head = *condition.head;
  fmt::print(", {} of {} rows, {} old, version {:.12}\n", head.rows, head.rows_wanted,
             human(std::max<Duration>(map::wall_now() - head.seen, {})), head.version);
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

Result<bool> status(const std::string& folder, bool json) {
  const Folder files{folder};
  Json report = read_report(files);
  const auto found = conditions_of(files);
  // A publisher that has no head yet has its report to say why.
  if (!found && report.empty()) return tl::unexpected(found.error());
  const std::vector<Condition> all = found.value_or(std::vector<Condition>{});
  const bool ready = found && std::ranges::all_of(all, [](const Condition& each) {
                       return each.state == "whole" || each.state == "retired";
                     });
  if (json) {
    report["ready"] = ready;
    report["partitions"] = Json::array();
    for (const Condition& each : all) report["partitions"].push_back(json_of(each));
    fmt::print("{}\n", report.dump(2));
  } else {
    for (const Condition& each : all) print_condition(each);
    print_report(report);
  }
  return ready;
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
    if (!options.json) print_condition(each);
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
