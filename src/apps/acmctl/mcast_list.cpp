// acmctl mcast list.
#include <absl/strings/str_join.h>
#include <pwd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/mcast.h"
#include "apps/acmctl/output.h"
#include "base/text.h"

namespace acmd {
namespace {

// Here and not in the daemon, since a look-up of a user can block.
void name_member(Json& member) {
  std::string process;
  std::getline(std::ifstream{fmt::format("/proc/{}/comm", member["pid"].get<uint32_t>())}, process);
  member["process"] = process.empty() ? Json() : Json(printable(process));
  const passwd* user = ::getpwuid(member["uid"].get<uid_t>());
  member["user"] = user != nullptr ? Json(printable(user->pw_name)) : Json();
}

std::string bits_text(const Json& names) {
  return names.empty() ? "none" : absl::StrJoin(names.get<std::vector<std::string>>(), ",");
}

std::string selected_text(const Json& record, const char* value_key, const char* selector_key) {
  std::string selector = text_of(record, selector_key);
  std::ranges::replace(selector, '_', ' ');
  return selector + " " + (record[value_key].is_null() ? "unknown" : text_of(record, value_key));
}

std::string group_state_text(const Json& group) {
  const std::string state = text_of(group, "state");
  if (state == "join_sent") return paint(Tone::warning, "joining as " + bits_text(group["in_flight"]));
  if (state == "leave_sent") return paint(Tone::warning, "leaving as " + bits_text(group["in_flight"]));
  if (state != "waiting") return paint(Tone::good, state);
  return paint(Tone::warning, group["members"].empty() ? "waiting to leave" : "waiting to rejoin");
}

void print_group(const Json& group) {
  const std::string mgid = text_of(group, "mgid");
  fmt::print("{} on {}: {}\n", paint(Tone::heading, mgid == "::" ? "A new group" : mgid),
             text_of(group, "port"), group_state_text(group));
  if (const Json& record = group["record"]; !record.is_null()) {
    fmt::print("  MLID {:#06x}, P_Key {}, Q_Key {}, MTU {}, rate {} Gb/s\n", record["mlid"].get<unsigned>(),
               text_of(record, "pkey"), text_of(record, "qkey"), selected_text(record, "mtu", "mtu_selector"),
               selected_text(record, "rate_gbps", "rate_selector"));
    fmt::print("  SL {}, TClass {}, flow label {}, hop limit {}, scope {}, {}\n", text_of(record, "sl"),
               text_of(record, "tclass"), text_of(record, "flow_label"), text_of(record, "hop_limit"),
               text_of(record, "scope"), record["proxy_join"].get<bool>() ? "proxy join" : "no proxy join");
  }
  std::vector<std::string> holders;
  for (const auto& [bit, count] : group["holders"].items()) {
    if (count != 0) holders.push_back(fmt::format("{} {}", count.get<size_t>(), bit));
  }
  fmt::print("  The port's join state: {}. Members: {}\n", bits_text(group["join_state"]),
             holders.empty() ? "none" : absl::StrJoin(holders, ", "));

  TextTable members{{"PID", "PROCESS", "USER", "JOIN STATE", "OWN GID", "PENDING"}};
  for (const Json& member : group["members"]) {
    const std::string gid = text_of(member, "port_gid");
    members.add({text_of(member, "pid"), text_of(member, "process"),
                 text_of(member, member["user"].is_null() ? "uid" : "user"), bits_text(member["join_state"]),
                 gid == "::" || member["daemon"].get<bool>() ? "" : gid,
                 member["pending"] == 0 ? "" : text_of(member, "pending")});
  }
  members.print("    ");
}

OrStop<Exit> list_mcast_groups(const Globals& globals) {
  Json groups = Json::array();
  const auto done = ask_daemon(globals, {{"command", "mcast_list"}}, [&](Json& group) {
    for (Json& member : group["members"]) name_member(member);
    groups.push_back(std::move(group));
  });
  if (!done) return tl::unexpected(done.error());
  if (globals.json) {
    print_json({{"groups", std::move(groups)}});
    return Exit::ok;
  }
  if (groups.empty()) fmt::print("This host is in no multicast group through acmd.\n");
  for (const Json& group : groups) {
    if (&group != &groups.front()) fmt::print("\n");
    print_group(group);
  }
  return Exit::ok;
}

}  // namespace

void add_mcast_commands(Command& root) {
  Command mcast = root.add("mcast", "Join multicast groups, and see who is in them", "acmctl mcast list");
  mcast.add("list", "Show each group, and the processes that are in it", "acmctl mcast list")
      .on_run(list_mcast_groups);
  add_mcast_join_command(mcast);
}

}  // namespace acmd
