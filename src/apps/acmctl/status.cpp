// acmctl status.
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/map_status.h"
#include "apps/acmctl/output.h"

namespace acmd {
namespace {

TextTable::Cell sa_cell(const Json& sa) {
  const std::string state = text_of(sa, "state");
  if (state == "answering") return {"answers in " + time_of(sa, "latency_seconds"), Tone::good};
  if (state != "silent" && state != "busy") return state;
  return {fmt::format("{} for {}", state, time_of(sa, "state_seconds")), Tone::bad};
}

void print_ports(const Json& ports) {
  TextTable table{{"PORT", "STATE", "GID", "LID", "RATE", "MTU", "SM", "SA", "QOS", "TRAPS"}};
  for (const Json& port : ports) {
    const std::string state = text_of(port, "state");
    if (!port.at("infiniband")) {
      table.add({text_of(port, "port"), "Ethernet"});
    } else if (state != "active") {
      table.add({text_of(port, "port"), {state, Tone::warning}, text_of(port, "gid")});
    } else {
      const Json& sa = port.at("sa");
      const std::string lmc = port.at("lmc") == 0 ? "" : fmt::format(" (LMC {})", text_of(port, "lmc"));
      const char* const qos = sa.at("qos").is_null() ? "?" : sa["qos"] ? "on" : "off";
      table.add({text_of(port, "port"),
                 {state, Tone::good},
                 text_of(port, "gid"),
                 text_of(port, "lid") + lmc,
                 rate_of(port),
                 text_of(port, "mtu"),
                 "LID " + text_of(port, "sm_lid"),
                 sa_cell(sa),
                 qos,
                 text_of(sa, "subscription")});
    }
  }
  if (!table.empty()) fmt::print("\n");
  table.print();
}

TextTable::Cell group_cell(const Json& endpoint) {
  const Json& groups = endpoint.at("groups");
  if (groups.empty() || !groups.front().at("joined")) {
    if (endpoint.at("addresses").empty()) return "not needed";
    return {"not joined", Tone::warning};
  }
  return {"joined", Tone::good};
}

std::string address_list(const Json& addresses) {
  constexpr size_t kShown = 3;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(addresses.size(), kShown); ++i)
    shown.push_back(text_of(addresses[i], "address"));
  if (addresses.size() > kShown) shown.push_back(fmt::format("and {} more", addresses.size() - kShown));
  return absl::StrJoin(shown, " ");
}

void print_endpoints(const Json& endpoints) {
  TextTable table{{"ENDPOINT", "PORT", "P_KEY", "GROUP", "ADDRESSES"}};
  for (const Json& endpoint : endpoints) {
    table.add({text_of(endpoint, "number"), text_of(endpoint, "port"), text_of(endpoint, "pkey"),
               group_cell(endpoint), address_list(endpoint.at("addresses"))});
  }
  if (!table.empty()) fmt::print("\n");
  table.print();
}

std::string questions_line(const Json& counts) {
  const size_t hits = counts.at("hit");
  const size_t misses = counts.at("miss");
  const size_t stale = counts.at("stale");
  const size_t failures = counts.at("failure");
  const size_t total = hits + misses + stale + failures;
  if (total == 0) return "none yet";
  return fmt::format("{} ({:.1f}%), {}, {} stale, {} failed", count_of(hits, "hit"),
                     100.0 * static_cast<double>(hits) / static_cast<double>(total), count_of(misses, "miss"),
                     stale, failures);
}

void add_row(TextTable& table, const std::string& label, const std::string& text) {
  table.add({{label, Tone::heading}, text});
}

// Warming and health checks are no evidence that the cache helps, so the tools are counted apart.
void add_answers(TextTable& table, const Json& status) {
  Json askers = status.at("askers");
  const Json tools = askers.at("tool");
  askers.erase("tool");
  Json sum;
  for (auto outcome = tools.begin(); outcome != tools.end(); ++outcome) {
    sum[outcome.key()] = sum_of(askers, ("/" + outcome.key()).c_str());
  }
  add_row(table, "Answers", questions_line(sum));
  for (auto asker = askers.begin(); asker != askers.end(); ++asker) {
    if (std::any_of(asker->begin(), asker->end(), [](const Json& count) { return count != 0; })) {
      table.add({"  " + asker.key(), questions_line(*asker)});
    }
  }
  add_row(table, "Tools", questions_line(tools));

  if (const Json& seen = status.at("observed"); status.at("observe_only")) {
    add_row(table, "Observed",
            fmt::format("{} would have been hits, {} would have differed, {} misses; all went to the SA",
                        text_of(seen, "same"), text_of(seen, "different"), text_of(seen, "miss")));
  }
  if (const Json& audits = status.at("audits"); audits.at("same") != 0 || audits.at("different") != 0) {
    add_row(table, "Audits",
            fmt::format("{} agreed with the SA, {} differed", text_of(audits, "same"),
                        text_of(audits, "different")));
  }
}

std::string saving_of(const Json& status) {
  const int64_t queries = status.at("sa_queries_saved");
  std::vector<std::string> saved;
  if (queries > 0) saved.push_back(fmt::format("{} SA {}", queries, queries == 1 ? "query" : "queries"));
  if (status.at("wait_saved_seconds") > 0)
    saved.push_back(fmt::format("about {} of waiting", time_of(status, "wait_saved_seconds")));
  return saved.empty() ? "nothing yet" : absl::StrJoin(saved, " and ");
}

std::string steering_in_words(const Json& entry) {
  const Json& events = entry.at("events");
  const bool observing = entry.at("state") == "observing";
  return fmt::format(
      "{}: {}, with {}; {} of {} {}, {}", text_of(entry, "interface"), text_of(entry, "state"),
      count_of(entry.at("hints"), "hint"), text_of(events, observing ? "would_spare" : "steered"),
      count_of(events.at("solicitation"), "solicitation"), observing ? "would have been spared" : "steered",
      count_of(events.at(observing ? "would_be_wrong" : "wrong_hint"), "wrong hint"));
}

void print_totals(const Json& status) {
  const Json& ports = status.at("ports");
  const Json& endpoints = status.at("endpoints");
  const Json& multicast = status.at("multicast");
  TextTable table;
  const auto row = [&](const char* label, const std::string& text) { add_row(table, label, text); };
  add_answers(table, status);
  row("Cache", fmt::format("{}, {}", count_of(sum_of(endpoints, "/cached_addresses"), "address"),
                           count_of(sum_of(endpoints, "/cached_paths"), "path")));
  row("SA", fmt::format("{}, {}, {} waiting", count_of(sum_of(ports, "/sa/requests"), "request"),
                        count_of(sum_of(ports, "/sa/timeouts"), "time-out"),
                        sum_of(ports, "/sa/in_flight") + sum_of(ports, "/sa/queued")));
  row("Saved", saving_of(status));
  if (const std::string slowest = slowest_in_words(status); !slowest.empty()) row("Slowest", slowest);
  row("Probes", probes_in_words(ports));
  row("Clients", fmt::format("{} connected, {}; the kernel is {}", text_of(status, "clients"),
                             count_of(status.at("open_questions"), "open question"),
                             status.at("kernel") ? "served" : "not served"));
  const Json& way = status.at("librdmacm");
  row("librdmacm", fmt::format("goes through the {}, since {}", text_of(way, "way"), text_of(way, "reason")));
  for (const Json& entry : status.value("fabric_map", Json::array())) row("Map", map_in_words(entry));
  for (const Json& entry : status.value("arp_steering", Json::array())) row("ARP", steering_in_words(entry));
  row("Multicast", fmt::format("{}, {} held", count_of(multicast.at("members"), "member"),
                               count_of(multicast.at("groups"), "group")));
  fmt::print("\n");
  table.print();
}

OrStop<Exit> run_status(const Globals& globals) {
  const OrStop<Json> status = ask_daemon(globals, {{"command", "status"}});
  if (!status) return tl::unexpected(status.error());
  if (globals.json) {
    print_json(*status);
    return Exit::ok;
  }
  fmt::print("acmd {}, process {}, up for {}\n", text_of(*status, "version"), text_of(*status, "pid"),
             time_of(*status, "uptime_seconds"));
  print_ports(status->at("ports"));
  print_endpoints(status->at("endpoints"));
  print_totals(*status);
  const Json& findings = status->at("findings");
  fmt::print("\n{}", findings.empty() ? "Nothing is known to be wrong.\n" : "");
  print_findings(findings);
  return Exit::ok;
}

}  // namespace

void add_status_command(Command& root) {
  root.add("status", "Show ports, endpoints, clients, and anything wrong",
           "acmctl status\nacmctl status --json | jq .answers")
      .on_run(run_status);
}

}  // namespace acmd
