// acmctl resolve.
#include <absl/strings/str_join.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/checkup.h"
#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "apps/acmctl/rails.h"

namespace acmd {
namespace {

struct ResolveFlags {
  std::vector<std::string> destinations;
  SourceFlags sources;
  PathFlags path;
  bool verify = false;
  bool explain = false;
};

std::string endpoint_step(const Json& step) {
  static const std::map<std::string, std::string> reasons{
      {"source", "it has the source address"},
      {"port_or_pkey", "it is in that partition"},
      {"routing_table", "the routing table leads through it"},
      {"own_address", "the destination is one of its addresses"},
      {"default", "it is the default endpoint"}};
  const std::string source = text_of(step, "source");
  return fmt::format("{} P_Key {}{}, because {}", text_of(step, "port"), text_of(step, "pkey"),
                     source.empty() ? "" : " (" + source + ")",
                     in_words(text_of(step, "chosen_by"), reasons));
}

std::string lookup_step(const Json& step) {
  static const std::map<std::string, std::string> origins{{"given", "as given"},
                                                          {"local", "one of this host's own"},
                                                          {"peer_reply", "from that host's reply"},
                                                          {"overheard", "overheard from that host"},
                                                          {"hosts_file", "from the hosts file"},
                                                          {"neighbour", "from the kernel's neighbour table"},
                                                          {"node_description", "from its node description"},
                                                          {"sa_query", "from an SA query"},
                                                          {"sa_table", "from a table fetched from the SA"},
                                                          {"route_file", "from the route file"},
                                                          {"fabric_map", "from the fabric map"},
                                                          {"group", "made from the multicast group"},
                                                          {"loopback", "made locally, as a loopback"}};
  std::string text = in_words(text_of(step, "origin"), origins);
  if (step.at("age_seconds") > 0 && step.at("cached")) {
    const bool mapped = step.at("origin") == "fabric_map";
    text +=
        fmt::format(", {} {} ago", mapped ? "found true at most" : "cached", time_of(step, "age_seconds"));
  }
  if (step.at("seconds") > 0) text += fmt::format(", after {}", time_of(step, "seconds"));
  return text;
}

std::string reason_step(const Json& step) {
  static const std::map<std::string, std::string> reasons{
      {"fresh", "its destination was seen within a second, and its lease runs"},
      {"sa_unavailable",
       "its destination answers, and the SA is unresponsive or too slow to confirm the rest"},
      {"not_seen", "its destination had not been seen for a second, and has answered a probe"},
      {"unknown", "no path was known"},
      {"uncached", "this question goes past the cache"},
      {"probe_unanswered", "its destination answered no probe"},
      {"lease_ended", "the known path's lease had ended"},
      {"unchecked", "the route file had not been checked"},
      {"qos_unconfirmed", "the known path was another service's, and QoS might have been switched on"},
      {"moved", "its destination had been seen at another LID"},
      {"gone", "the SA had said that its destination was gone"},
      {"contradicted", "the SA had contradicted the known path"},
      {"trap", "the SA had reported that its destination came or went"},
      {"flushed", "the cache had been flushed"},
      {"new_sm", "a subnet manager had taken over"},
      {"port_changed", "this port had been down, or had changed"},
      {"qos_changed", "QoS had been switched on or off"},
      {"forgotten", "too many destinations had changed to keep track"}};
  const std::string reason = text_of(step, "reason");
  return fmt::format("{}: {}", reason, in_words(reason, reasons));
}

std::string path_in_words(const Json& path) {
  return fmt::format("LID {} to {}, SL {}, MTU {}, {}", text_of(path, "slid"), text_of(path, "dlid"),
                     text_of(path, "sl"), text_of(path, "mtu"), rate_of(path));
}

// Why the SA does not bear the answer out; empty where it does, or was not asked.
std::string disagreement(const Json& answer) {
  if (!answer.contains("verify")) return {};
  const Json& verify = answer["verify"];
  if (verify.contains("failure")) return "not verified: " + text_of(verify["failure"], "problem");
  std::vector<std::string> fields;
  for (const Json& difference : verify.at("differences")) {
    fields.push_back(fmt::format("{} is {}, but the SA says {}", text_of(difference, "field"),
                                 text_of(difference, "acmd"), text_of(difference, "sa")));
  }
  return absl::StrJoin(fields, "; ");
}

std::string cure_for_disagreement(const Json& answer) {
  if (answer.at("verify").contains("failure")) return text_of(answer["verify"]["failure"], "cure");
  const std::string origin = text_of(answer.at("steps").at("path"), "origin");
  if (origin == "fabric_map") return "The fabric map is behind. If that lasts, run 'acmd-map check'.";
  if (origin == "route_file") return "The route file differs from the fabric: write it anew, and reload.";
  if (origin == "group")
    return "With 'route_prot acm', paths are not the SA's. 'route_prot sa' makes them so.";
  if (origin == "loopback") return "With 'loopback_prot none', the SA gives loopback paths too.";
  return "This check has corrected the cache. Connections that were made with the old path keep it.";
}

Tone tone_of_outcome(const std::string& outcome) {
  if (outcome == "failure") return Tone::bad;
  if (outcome == "stale") return Tone::warning;
  return outcome == "hit" ? Tone::good : Tone::plain;
}

std::string destination_of(const Json& answer) {
  const std::string rail = text_of(answer, "rail");
  return text_of(answer, "destination") + (rail.empty() ? "" : " from " + rail);
}

bool came_by_arp(const Json& answer) {
  return text_of(answer.at("steps").value("address", Json::object()), "origin") == "neighbour" &&
         text_of(answer, "destination").find(':') == std::string::npos;
}

std::string explanation_of(const Json& answer) {
  const std::string outcome = text_of(answer, "outcome");
  std::string text = fmt::format("{}: {} in {}\n", paint(Tone::heading, destination_of(answer)),
                                 paint(tone_of_outcome(outcome), outcome), time_of(answer, "seconds"));
  const auto line = [&](std::string_view label, const std::string& words) {
    text += fmt::format("  {:<10}{}\n", label, wrapped(words, 12));
  };
  const Json& steps = answer.at("steps");
  const Json failure = answer.value("failure", Json::object());
  const auto passed = [&](const char* step) {
    return steps.contains(step) && text_of(failure, "step") != step;
  };
  if (steps.contains("endpoint")) line("endpoint", endpoint_step(steps["endpoint"]));
  if (passed("address")) {
    const std::string gid = text_of(steps["address"], "gid");
    line("address", (gid.empty() ? "a LID" : "GID " + gid) + ", " + lookup_step(steps["address"]));
  }
  if (passed("path")) line("path", path_in_words(answer.at("path")) + ", " + lookup_step(steps["path"]));
  if (passed("path") && steps["path"].contains("reason")) line("reason", reason_step(steps["path"]));
  if (outcome == "stale") line("", "It is unconfirmed, since the SA is unresponsive or too slow.");
  if (!failure.empty()) {
    line(text_of(failure, "step"), "FAILED: " + text_of(failure, "problem"));
    if (failure.at("remembered")) line("", "That was a moment ago: a failure is remembered briefly.");
    line("cure", text_of(failure, "cure"));
  }
  if (const std::string differs = disagreement(answer); !differs.empty()) {
    line("verify", "FAILED: " + differs);
    line("cure", cure_for_disagreement(answer));
  } else if (answer.contains("verify")) {
    line("verify", "equal to the SA's path in every field");
  }
  for (const Json& finding : answer.at("findings")) {
    if (text_of(failure, "problem").ends_with(text_of(finding, "problem"))) continue;
    line(text_of(finding, "severity"), text_of(finding, "problem"));
    line("cure", text_of(finding, "cure"));
  }
  if (!came_by_arp(answer)) return text;
  // Only that host could tell, but hosts are set up alike.
  static const std::vector<Finding> kOwnFaults = arp_findings();
  for (const Finding& finding : kOwnFaults) {
    line("warning",
         "this GID may be another rail's, if that host is set up like this one. Here, " + finding.problem);
    line("cure", finding.cure);
  }
  return text;
}

// Takes the answers in the order in which they were asked for, and keeps only what it will print.
class ResolveReport {
 public:
  enum class Form : uint8_t { table, steps, json };

  explicit ResolveReport(Form form) : form_(form) {}

  void add(Json& answer) {
    const std::string destination = destination_of(answer);
    const std::string differs = disagreement(answer);
    ++total_;
    if (answer.contains("failure")) {
      const Json& failure = answer["failure"];
      failures_.add(destination,
                    fmt::format("{} step: {}", text_of(failure, "step"), text_of(failure, "problem")),
                    text_of(failure, "cure"));
    } else if (!differs.empty()) {
      failures_.add(destination, differs, cure_for_disagreement(answer));
    }
    answer.erase("index");
    switch (form_) {
      case Form::table: add_row(answer, differs.empty()); break;
      case Form::steps: texts_.push_back(explanation_of(answer)); break;
      case Form::json: texts_.push_back(to_line(answer)); break;
    }
  }

  Exit print() const {
    if (form_ == Form::json) print_json_lists({{"answers", &texts_}});
    if (form_ == Form::steps) fmt::print("{}", absl::StrJoin(texts_, "\n"));
    if (form_ == Form::table) {
      if (any_path_) table_.print();
      if (any_path_ && failures_.count() != 0) fmt::print("\n");
      failures_.print(total_);
      print_findings(duplicates_, stderr);
    }
    return failures_.count() == 0 ? Exit::ok : Exit::failed;
  }

 private:
  void add_row(const Json& answer, bool agreed) {
    const Json path = answer.value("path", Json::object());
    const std::string outcome = text_of(answer, "outcome");
    TextTable::Cell verdict;
    if (answer.contains("verify")) verdict = {agreed ? "yes" : "NO", agreed ? Tone::good : Tone::bad};
    any_path_ = any_path_ || !path.empty();
    table_.add({text_of(answer, "destination"),
                text_of(answer, "rail"),
                text_of(path, "dgid"),
                text_of(path, "dlid"),
                text_of(path, "pkey"),
                text_of(path, "sl"),
                text_of(path, "mtu"),
                rate_of(path),
                {outcome, tone_of_outcome(outcome)},
                time_of(answer, "seconds"),
                verdict});
    for (const Json& finding : answer.at("findings")) {
      const bool told = std::find(duplicates_.begin(), duplicates_.end(), finding) != duplicates_.end();
      if (finding.at("check") == "names" && !told) duplicates_.push_back(finding);
    }
  }

  Form form_;
  size_t total_ = 0;
  bool any_path_ = false;
  TextTable table_{
      {"DESTINATION", "RAIL", "GID", "LID", "P_KEY", "SL", "MTU", "RATE", "RESULT", "TIME", "VERIFIED"}};
  std::vector<std::string> texts_;
  FailureSummary failures_;
  Json duplicates_ = Json::array();
};

OrStop<Exit> run_resolve(const ResolveFlags& flags, const Globals& globals) {
  const auto destinations = read_addresses(flags.destinations);
  if (!destinations) return tl::unexpected(destinations.error());
  OrStop<Json> request = flags.path.arguments();
  if (!request) return tl::unexpected(request.error());
  (*request)["command"] = "resolve";
  (*request)["verify"] = flags.verify;
  const auto sources = flags.sources.read(globals);
  if (!sources) return tl::unexpected(sources.error());

  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());
  client->set_timeout(5min);  // The daemon's own time-outs end each question, and they can be long.

  using Form = ResolveReport::Form;
  ResolveReport report{globals.json ? Form::json : flags.explain ? Form::steps : Form::table};
  std::map<size_t, Json> batch;
  std::optional<Progress> progress{destinations->size() * sources->size()};
  for (const Source& source : *sources) {
    if (source.address) (*request)["source"] = spell(source.address);
    const OrStop<void> asked = client->ask_in_batches(
        *request, *destinations,
        [&](Json& answer) {
          const size_t index = answer.at("index");
          if (!source.rail.empty()) answer["rail"] = source.rail;
          batch[index] = std::move(answer);
          progress->advance();
        },
        [&](Json&) {
          for (auto& [index, answer] : batch) report.add(answer);
          batch.clear();
        });
    if (!asked) return tl::unexpected(asked.error());
  }
  progress.reset();
  return report.print();
}

}  // namespace

void add_resolve_command(Command& root) {
  Command command = root.add("resolve", "Find the paths to hosts, and say why one fails",
                             "acmctl resolve node7\n"
                             "acmctl resolve 'node[1-64]' --verify\n"
                             "acmctl resolve 10.0.0.7 --explain\n"
                             "acmctl resolve lid:17 gid:fe80::2:c903:1:2345 --rate '>=100' --mtu 4096");
  command.describe(
      "A GID is written as an IPv6 address is, so it needs gid: before it.\n"
      "A hit was answered at once, and a miss had to wait for a host or the SA.\n"
      "A stale path is unconfirmed, and was served because the SA is unresponsive.");
  const auto flags = std::make_shared<ResolveFlags>();
  command.operands("DESTINATION", flags->destinations, kDestinationsHelp);
  command.flag("-e,--explain", flags->explain, "Show each step");
  command.flag("-v,--verify", flags->verify, "Compare each path with the SA's, field by field");
  flags->sources.declare(command);
  flags->path.declare(command);
  command.on_run([flags](const Globals& globals) { return run_resolve(*flags, globals); });
}

}  // namespace acmd
