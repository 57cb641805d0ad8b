// acmctl metrics, config, reload and log-level.
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "config/diagnostic.h"

namespace acmd {
namespace {

OrStop<Exit> run_metrics(const Globals& globals) {
  std::vector<std::string> samples;
  const auto result = ask_daemon(globals, {{"command", "metrics"}, {"text", !globals.json}},
                                 [&](const Json& sample) { samples.push_back(to_line(sample)); });
  if (!result) return tl::unexpected(result.error());
  if (globals.json) {
    print_json_lists({{"samples", &samples}});
  } else {
    fmt::print("{}", text_of(*result, "text"));
  }
  return Exit::ok;
}

OrStop<Json> chosen_options(const Json& options, const std::vector<std::string>& wanted) {
  std::vector<std::string_view> known;
  for (const Json& option : options) known.emplace_back(option.at("name").get_ref<const std::string&>());
  Json chosen = wanted.empty() ? options : Json::array();
  for (const std::string& name : wanted) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) {
      const std::string_view meant = closest_name(name, known);
      return stop(Exit::failed, "there is no option '{}'{}", excerpt(name),
                  meant.empty() ? "" : fmt::format("; did you mean '{}'?", meant));
    }
    chosen.push_back(options.at(static_cast<size_t>(found - known.begin())));
  }
  return OrStop<Json>(tl::in_place, std::move(chosen));
}

OrStop<Exit> run_config(const std::vector<std::string>& wanted, const Globals& globals) {
  OrStop<Json> config = ask_daemon(globals, {{"command", "config"}});
  if (!config) return tl::unexpected(config.error());
  const OrStop<Json> options = chosen_options(config->at("options"), wanted);
  if (!options) return tl::unexpected(options.error());
  if (globals.json) {
    (*config)["options"] = *options;
    print_json(*config);
    return Exit::ok;
  }
  if (wanted.empty()) {
    const auto file = [&](const char* key) {
      return config->at(key).is_null() ? "none" : text_of(*config, key);
    };
    fmt::print("Option file:   {}\nAddress file:  {}\n\n", file("option_file"), file("address_file"));
  }
  TextTable table{{"OPTION", "VALUE", "FROM"}};
  for (const Json& option : *options) {
    const Tone tone = option.at("source") == "default" ? Tone::plain : Tone::heading;
    table.add({{text_of(option, "name"), tone}, {text_of(option, "value"), tone}, text_of(option, "source")});
  }
  table.print();
  return Exit::ok;
}

OrStop<Exit> run_reload(const Globals& globals) {
  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());
  client->set_timeout(5min);  // A route file can have gigabytes.
  const OrStop<Json> report = client->ask({{"command", "reload"}});
  if (!report) return tl::unexpected(report.error());
  const bool reloaded = report->at("reloaded");
  if (globals.json) {
    print_json(*report);
    return reloaded ? Exit::ok : Exit::failed;
  }
  for (const Json& finding : report->at("findings")) {
    fmt::print(stderr, "{}: {}\n", text_of(finding, "severity"), text_of(finding, "problem"));
  }
  if (!reloaded) return stop(Exit::failed, "nothing was reloaded: the running configuration stays in force");
  const auto listed = [&](const char* key) {
    return absl::StrJoin(report->at(key).get<std::vector<std::string>>(), ", ");
  };
  const std::string changed = listed("changed");
  fmt::print("Reloaded. {}\n", changed.empty() ? "No option changed." : "Changed: " + changed + ".");
  if (const std::string waiting = listed("need_restart"); !waiting.empty()) {
    fmt::print("Only a restart changes: {}.\n", waiting);
  }
  return Exit::ok;
}

OrStop<Exit> run_log_level(const std::string& wanted, const Globals& globals) {
  constexpr auto kLevels = std::to_array<std::string_view>({"info", "verbose", "debug"});
  Json request{{"command", "log_level"}};
  for (size_t level = 0; level < kLevels.size(); ++level) {
    if (wanted != kLevels[level] && wanted != std::to_string(level)) continue;
    request = {{"command", "set_log_level"}, {"level", level}};
  }
  if (!wanted.empty() && !request.contains("level")) {
    return stop(Exit::usage, "'{}' is not a log level: use 0 or info, 1 or verbose, 2 or debug",
                excerpt(wanted));
  }
  const OrStop<Json> result = ask_daemon(globals, request);
  if (!result) return tl::unexpected(result.error());
  if (globals.json) {
    print_json(*result);
  } else {
    const size_t level = result->at("level");
    fmt::print("{} ({})\n", level, kLevels.at(level));
  }
  return Exit::ok;
}

}  // namespace

void add_daemon_commands(Command& root) {
  root.add("metrics", "Print the metrics in Prometheus's format", "acmctl metrics | grep acmd_answers_total")
      .on_run(run_metrics);

  Command config = root.add("config", "Show the options in force, and where each is set",
                            "acmctl config\nacmctl config min_rate min_mtu");
  const auto options = std::make_shared<std::vector<std::string>>();
  config.operands("[OPTION]", *options, "Only these");
  config.on_run([options](const Globals& globals) { return run_config(*options, globals); });

  Command reload = root.add("reload", "Read the files again, and reopen the log", "acmctl reload");
  reload.describe("It needs root, or the daemon's own user. A file with an error changes nothing.");
  reload.on_run(run_reload);

  Command log_level =
      root.add("log-level", "Show or set how much is logged", "acmctl log-level\nacmctl log-level verbose");
  log_level.describe("Setting it needs root or the daemon's own user, and lasts until the next reload.");
  const auto level = std::make_shared<std::string>();
  log_level.operand("[LEVEL]", *level, "0 or info, 1 or verbose, 2 or debug");
  log_level.on_run([level](const Globals& globals) { return run_log_level(*level, globals); });
}

}  // namespace acmd
