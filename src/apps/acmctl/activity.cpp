// acmctl clients, pending, history and monitor: who asks, and what has happened.
#include <fmt/chrono.h>
#include <pwd.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "base/output.h"
#include "control/monitor.h"

namespace acmd {
namespace {

std::string user_of(const Json& row) {
  if (row.at("uid").is_null()) return {};
  const passwd* const account = ::getpwuid(row["uid"].get<uid_t>());
  return account != nullptr ? printable(account->pw_name) : text_of(row, "uid");
}

std::string asker_in_words(const Json& row) {
  if (row.at("pid").is_null()) return text_of(row, "asker");
  return fmt::format("{}[{}] of {}", text_of(row, "program"), text_of(row, "pid"), user_of(row));
}

tm local_time_of(const Json& event) {
  return fmt::localtime(static_cast<time_t>(event.at("time").get<double>()));
}

std::string clock_time(const Json& event) {
  return fmt::format("{:%T}.{:03}", local_time_of(event),
                     static_cast<int64_t>(event["time"].get<double>() * 1000) % 1000);
}

std::string event_in_words(const Json& event) {
  return fmt::format("{}  {:<7}  {}", clock_time(event), text_of(event, "topic"),
                     paint(tone_of_severity(text_of(event, "severity")), text_of(event, "message")));
}

// Asks for a list, and gives it as the member `name` of the result.
OrStop<Json> ask_for_list(const Globals& globals, const char* command, const char* name) {
  Json rows = Json::array();
  OrStop<Json> result =
      ask_daemon(globals, {{"command", command}}, [&](Json& row) { rows.push_back(std::move(row)); });
  if (result) (*result)[name] = std::move(rows);
  return result;
}

Command::Action listing(const char* command, const char* name, void (*print)(const Json&)) {
  return [=](const Globals& globals) -> OrStop<Exit> {
    const OrStop<Json> result = ask_for_list(globals, command, name);
    if (!result) return tl::unexpected(result.error());
    (globals.json ? print_json : print)(*result);
    return Exit::ok;
  };
}

void print_clients(const Json& result) {
  TextTable table{{"KIND", "PROGRAM", "PID", "USER", "REQUESTS", "FAILURES", "IDLE"}};
  for (const Json& client : result.at("clients")) {
    table.add({text_of(client, "asker"),
               text_of(client, "program"),
               text_of(client, "pid"),
               user_of(client),
               text_of(client, "requests"),
               {text_of(client, "failures"), client.at("failures") == 0 ? Tone::plain : Tone::warning},
               time_of(client, "idle_seconds")});
  }
  table.print();
  if (table.empty()) fmt::print("Nobody has asked, of those whom this user may see.\n");
}

void print_pending(const Json& result) {
  static const std::map<std::string, std::string> words{{"turn", "its turn"},
                                                        {"address", "the host with that address"},
                                                        {"sa_features", "the SA's capabilities"},
                                                        {"path", "the path from the SA"},
                                                        {"probe", "the destination's answer to a probe"}};
  TextTable table{{"DESTINATION", "PORT", "WAITS FOR", "SINCE", "ASKER"}};
  const Json& questions = result.at("questions");
  for (const Json& question : questions) {
    table.add({text_of(question, "destination"), text_of(question, "port"),
               in_words(text_of(question, "waits_for"), words), time_of(question, "seconds"),
               asker_in_words(question)});
  }
  table.print();
  const size_t total = result.at("total");
  fmt::print("{}{}{}.\n", table.empty() ? "" : "\n", count_of(total, "open question"),
             total > questions.size() ? "; these are the oldest" : "");
}

void print_history(const Json& result) {
  for (const Json& event : result.at("events")) {
    const size_t count = event.value("count", size_t{1});
    fmt::print("{:%F} {}{}{}\n", local_time_of(event), event_in_words(event),
               event.contains("asker") ? ", for " + asker_in_words(event) : "",
               count > 1 ? fmt::format(" ({} times)", count) : "");
  }
  if (result["events"].empty()) fmt::print("Nothing has happened.\n");
}

OrStop<Exit> run_monitor(const std::vector<std::string>& topics, const Globals& globals) {
  for (const std::string& topic : topics) {
    if (std::ranges::count(names(Topic{}), topic) != 0) continue;
    return stop(Exit::usage, "'{}' is not a topic: use miss, failure, fabric or daemon", excerpt(topic));
  }
  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());
  client->set_timeout({});
  const auto ended = client->ask({{"command", "monitor"}, {"topics", topics}}, [&](const Json& event) {
    fmt::print("{}", globals.json ? to_line(event) : event_in_words(event) + "\n");
    flush_output();
  });
  if (!ended) return tl::unexpected(ended.error());
  return Exit::ok;
}

}  // namespace

void add_activity_commands(Command& root) {
  const auto add_listing = [&](const char* command, const char* summary, const char* name,
                               void (*print)(const Json&)) {
    Command added =
        root.add(command, summary, fmt::format("acmctl {0}\nacmctl {0} --json | jq .{1}", command, name));
    added.describe("A user sees only their own processes and questions. Root sees all.");
    added.on_run(listing(command, name, print));
  };
  add_listing("clients", "Show who has asked, and with what success", "clients", print_clients);
  add_listing("pending", "Show open questions, and what each waits for", "questions", print_pending);
  add_listing("history", "Show the last failures and fabric events", "events", print_history);

  Command monitor = root.add("monitor", "Show misses, failures and fabric events, live",
                             "acmctl monitor\nacmctl monitor failure fabric");
  monitor.describe("It runs until it is interrupted. With --json, each event is one line.");
  const auto topics = std::make_shared<std::vector<std::string>>();
  monitor.operands("[TOPIC]", *topics, "Only these: miss, failure, fabric, daemon");
  monitor.on_run([topics](const Globals& globals) { return run_monitor(*topics, globals); });
}

}  // namespace acmd
