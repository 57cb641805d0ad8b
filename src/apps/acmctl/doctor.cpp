// acmctl doctor: its own checks, joined with what a running daemon knows.
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/checkup.h"
#include "apps/acmctl/connection.h"
#include "apps/acmctl/map_status.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "control/records.h"

namespace acmd {
namespace {

struct RunningDaemon {
  Json status;
  Json config;
  bool map_overdue = false;
};

OrStop<RunningDaemon> ask_running_daemon(const Globals& globals) {
  // Only the daemon has the rights, the sandbox and the path to the publisher that count.
  const OrStop<Json> tried = ask_daemon(globals, {{"command", "map_try"}});
  if (!tried && tried.error().exit == Exit::no_daemon) return tl::unexpected(tried.error());
  OrStop<Json> status = ask_daemon(globals, {{"command", "status"}});
  if (!status) return tl::unexpected(status.error());
  OrStop<Json> config = ask_daemon(globals, {{"command", "config"}});
  if (!config) return tl::unexpected(config.error());
  return RunningDaemon{std::move(*status), std::move(*config), tried && !tried->at("ended")};
}

Parsed<Configuration> check_files(Checkup& checkup, const ConfigPaths& paths) {
  Parsed<Configuration> files = load_configuration(paths);
  for (const Diagnostics& list : {files.diagnostics, check_preload_files(files.value.options)}) {
    for (const Diagnostic& diagnostic : list) checkup.findings.push_back(finding_of(diagnostic));
  }
  checkup.seen[Check::files] =
      fmt::format("{}, {}", printable(files.value.option_file.value_or("no option file")),
                  printable(files.value.address_file.value_or("no address file")));
  return files;
}

// Values that may have been set while hunting a fault.
void check_options(Checkup& checkup, const Configuration& files) {
  const auto warn = [&](std::string_view option, std::string_view problem, const char* cure) {
    checkup.findings.push_back({FindingSeverity::warning, Check::options,
                                fmt::format("{}: {}", files.place_of(option).value_or(""), problem), cure});
  };
  checkup.seen[Check::options] = "none holds acmd back";
  if (files.options.resolve.sa_depth == 1U) {
    warn("sa_depth", "sa_depth 1! allows only one request to the SA at a time",
         "Remove that line: acmd then adapts to what the SA can take.");
  }
  if (files.options.log_level == 2) {
    warn("log_level", "log_level 2 writes debugging lines, with no limit",
         "Remove that line. 'acmctl monitor' shows misses and failures when you need them.");
  }
}

void check_in_force(Checkup& checkup, const Configuration& files, const Json& running) {
  std::vector<std::string> differing;
  for (const Setting& setting : files.settings()) {
    for (const Json& option : running.at("options")) {
      if (text_of(option, "name") != setting.name || text_of(option, "value") == setting.value) continue;
      if (option.at("source") != "acmctl log-level") differing.emplace_back(setting.name);
    }
  }
  if (differing.empty()) return;
  checkup.findings.push_back(
      {FindingSeverity::warning, Check::options,
       fmt::format("the file and the running daemon differ in {}", absl::StrJoin(differing, ", ")),
       "Run 'acmctl reload', which says if a restart is needed."});
}

// Interfaces' addresses are left out: the daemon follows those by itself.
void check_addresses_in_force(Checkup& checkup, const HostView& planned, const Json& running) {
  // Each address, with +1 for an endpoint that should have it and -1 for one that has.
  std::map<std::string, std::map<std::pair<std::string, PKey>, int>> balance;
  for (const EndpointView& endpoint : planned.endpoints) {
    for (const LocalAddress& local : endpoint.addresses) {
      if (local.origin == LocalOrigin::interface) continue;
      ++balance[spell(local.address)][{endpoint.id.port.to_string(), endpoint.id.partition}];
    }
  }
  for (const Json& endpoint : running.at("endpoints")) {
    if (!endpoint.at("usable")) continue;
    const PKey partition = PKey::parse(text_of(endpoint, "pkey")).value_or(PKey{}).full();
    for (const Json& local : endpoint.at("addresses")) {
      if (text_of(local, "origin") == name_of(LocalOrigin::interface)) continue;
      --balance[text_of(local, "address")][{text_of(endpoint, "port"), partition}];
    }
  }
  std::vector<std::string> differing;
  for (const auto& [address, endpoints] : balance) {
    if (std::ranges::any_of(endpoints, [](const auto& each) { return each.second != 0; }))
      differing.push_back(address);
  }
  if (differing.empty()) return;
  checkup.findings.push_back({FindingSeverity::warning, Check::addresses,
                              fmt::format("the address file or host name and the running daemon differ in {}",
                                          absl::StrJoin(differing, ", ")),
                              "Run 'acmctl reload'."});
}

Json findings_json(const Checkup& checkup, const Json& from_daemon) {
  Json findings = json_of(checkup.findings);
  for (const Json& finding : from_daemon) {
    // Where the SA has just been asked on every port, that says more than the daemon's last question.
    if (checkup.asked_sa && finding.at("cure") == kSilentSaCure) continue;
    const auto same = [&](const Json& known) {
      return known.at("problem") == finding.at("problem") ||
             (known.at("cure") == kSlowSaCure && finding.at("cure") == kSlowSaCure);
    };
    const auto known = std::find_if(findings.begin(), findings.end(), same);
    if (known == findings.end()) {
      findings.push_back(finding);
    } else if (known->at("severity") == name_of(FindingSeverity::note)) {
      *known = finding;  // It knows more, such as that a port has been up.
    }
  }
  return findings;
}

void name_slowest_questions(Json& findings, const Json& status) {
  for (Json& finding : findings) {
    if (finding.at("cure") != kSlowSaCure) continue;
    if (const std::string slowest = slowest_in_words(status); !slowest.empty())
      finding["problem"] = fmt::format("{}; {}", text_of(finding, "problem"), slowest);
  }
}

size_t count_findings(const Json& findings, FindingSeverity severity) {
  return static_cast<size_t>(std::count_if(findings.begin(), findings.end(), [&](const Json& finding) {
    return text_of(finding, "severity") == name_of(severity);
  }));
}

Json passed_json(const Checkup& checkup, const Json& findings) {
  Json passed = Json::object();
  for (const auto& [check, seen] : checkup.seen) passed[std::string{name_of(check)}] = seen;
  for (const Json& finding : findings) {
    if (finding.at("severity") != "note") passed.erase(text_of(finding, "check"));
  }
  return passed;
}

// The faults come last, where they stay on the screen.
void print_checkup(const Json& passed, const Json& findings) {
  constexpr size_t kIndent = 20;
  const auto line = [](Tone tone, const std::string& verdict, const std::string& check,
                       const std::string& text) {
    fmt::print("{}{:<11}{}\n", paint(tone, fmt::format("{:<9}", verdict)), check, wrapped(text, kIndent));
  };
  for (auto check = passed.begin(); check != passed.end(); ++check)
    line(Tone::good, "ok", check.key(), *check);
  for (const char* const severity : {"note", "warning", "error"}) {
    for (const Json& finding : findings) {
      if (finding.at("severity") != severity) continue;
      line(tone_of_severity(severity), severity, text_of(finding, "check"), text_of(finding, "problem"));
      line(Tone::plain, "", "", text_of(finding, "cure"));
    }
  }
  fmt::print("\n{}, {}.\n", count_of(count_findings(findings, FindingSeverity::error), "error"),
             count_of(count_findings(findings, FindingSeverity::warning), "warning"));
}

OrStop<Exit> run_doctor(ConfigPaths paths, const Globals& globals) {
  Checkup checkup;
  const OrStop<RunningDaemon> daemon = ask_running_daemon(globals);
  const bool own_options = !paths.option_file;
  const bool own_files = own_options && !paths.address_file;
  if (daemon) {
    const auto use = [&](std::optional<std::string>& path, const char* key) {
      if (!path && !daemon->config.at(key).is_null()) path = unescaped(text_of(daemon->config, key));
    };
    use(paths.option_file, "option_file");
    use(paths.address_file, "address_file");
    checkup.seen[Check::daemon] = fmt::format(
        "acmd {} runs as process {}", text_of(daemon->status, "version"), text_of(daemon->status, "pid"));
    checkup.seen[Check::names] = "no address was heard from two ports";
    checkup.seen[Check::probes] = probes_in_words(daemon->status.at("ports"));
    if (daemon->map_overdue) {
      checkup.findings.push_back({FindingSeverity::warning, Check::map,
                                  "the fabric map takes over 12 s to fetch",
                                  "Run doctor again, and 'acmd-map status' where the map is published."});
    }
    for (const Json& entry : daemon->status.value("fabric_map", Json::array())) {
      std::string& seen = checkup.seen[Check::map];
      seen += (seen.empty() ? "" : ". ") + map_in_words(entry);
    }
  } else {
    checkup.findings.push_back(
        {FindingSeverity::warning, Check::daemon, daemon.error().message,
         "Run 'systemctl restart acmd'. Only a running daemon hears of duplicate names."});
  }

  const Parsed<Configuration> files = check_files(checkup, paths);
  check_options(checkup, files.value);
  if (daemon && own_options && files.ok()) check_in_force(checkup, files.value, daemon->config);
  check_sockets(checkup, globals.run_dir, daemon.has_value());
  const std::optional<HostView> planned = check_fabric(checkup, files.value);
  if (daemon && own_files && files.ok() && planned)
    check_addresses_in_force(checkup, *planned, daemon->status);

  Json findings = findings_json(checkup, daemon ? daemon->status.at("findings") : Json::array());
  if (daemon) name_slowest_questions(findings, daemon->status);
  const Json passed = passed_json(checkup, findings);
  if (globals.json) {
    print_json({{"passed", passed}, {"findings", findings}});
  } else {
    print_checkup(passed, findings);
  }
  if (count_findings(findings, FindingSeverity::error) != 0) return Exit::failed;
  return daemon ? Exit::ok : daemon.error().exit;
}

}  // namespace

void add_doctor_command(Command& root) {
  Command command = root.add("doctor", "Check the files and the fabric, and suggest cures",
                             "acmctl doctor\nacmctl doctor -O new_opts.cfg -A new_addr.cfg");
  command.describe(
      "It changes no setting, and works with the daemon down. Asking the SA needs root.\n"
      "Exit status: 1 for an error, else 3 where acmd is not running, else 0.");
  const auto paths = std::make_shared<ConfigPaths>();
  command.option("-O,--option-file", "FILE", paths->option_file, "Instead of the daemon's, or the default");
  command.option("-A,--address-file", "FILE", paths->address_file, "Likewise");
  command.on_run([paths](const Globals& globals) { return run_doctor(*paths, globals); });
}

}  // namespace acmd
