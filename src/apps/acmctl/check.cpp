// acmctl check: whether this node is fit for jobs. Only a fault of the node's own is critical, since a
// scheduler drains the node for it. Jobs run without acmd, and a dead SM is every node's trouble at once.
#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <map>
#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "apps/acmctl/rails.h"
#include "arp/kernel/neighbour_table.h"
#include "fabric/adapters.h"
#include "fabric/host_ip_stack.h"
#include "setup/endpoint_plan.h"
#include "status/findings.h"

namespace acmd {
namespace {

// The values are Nagios's exit statuses.
enum class Health : uint8_t { ok, warning, critical, unknown };
constexpr auto names(Health) {
  return std::to_array<std::string_view>({"ok", "warning", "critical", "unknown"});
}

constexpr std::chrono::seconds kCheckTimeout = 5s;

struct CheckFlags {
  std::optional<std::string> rails;
  std::optional<std::string> rate;
  std::vector<std::string> pkeys;
  bool slurm = false;
};

struct Expectations {
  WantedRails rails;
  std::optional<Rate> rate;
  std::vector<PKey> partitions;
};

// The gravest first.
using Problems = std::multimap<Health, std::string, std::greater<>>;

OrStop<Expectations> read_expectations(const CheckFlags& flags) {
  auto rails = WantedRails::read(flags.rails);
  if (!rails) return tl::unexpected(rails.error());
  Expectations expected{std::move(*rails)};
  if (flags.rate) {
    const auto rate = Rate::parse(*flags.rate);
    if (!rate) return stop(Exit::usage, "--rate: write a rate of InfiniBand in Gb/s, as 100");
    expected.rate = *rate;
  }
  for (const std::string& text : flags.pkeys) {
    const PKey pkey = PKey::parse(text).value_or(PKey{});
    if (!pkey) return stop(Exit::usage, "--pkey: write a P_Key in hex, as 0x8001");
    expected.partitions.push_back(pkey);
  }
  return expected;
}

bool has_link(const PortInfo& port) { return port.infiniband && port.state != PortState::down; }

// How a port with a link falls short; empty where it does not. Its P_Keys come only from a subnet manager.
std::string shortfall_of(const PortInfo& port, const Expectations& expected) {
  if (expected.rate && port.rate.known() && port.rate.mbps() < expected.rate->mbps()) {
    return fmt::format("port {} runs at {}, not {}", port.id, port.rate, *expected.rate);
  }
  for (const PKey partition : expected.partitions) {
    if (port.active() && !port.pkey_index(partition)) {
      return fmt::format("port {} is not in partition {}", port.id, partition.full());
    }
  }
  return {};
}

void check_named_rail(const std::string& name, const PortSurvey& survey, const Expectations& expected,
                      Problems& problems) {
  std::string error = fmt::format("there is no InfiniBand port {}", printable(name));
  for (const AdapterFault& fault : survey.faults) {
    if (names_port(name.substr(0, name.rfind('/')), fault.device)) error = fault.problem;
  }
  bool linked = false;
  for (const PortInfo& port : survey.ports) {
    if (!port.infiniband || !names_port(name, port.id.to_string())) continue;
    if (has_link(port)) {
      linked = true;
      error = shortfall_of(port, expected);
      if (error.empty()) return;
    } else if (!linked) {
      error = fmt::format("port {} is down", port.id);
    }
  }
  problems.emplace(Health::critical, error);
}

// With a count, further ports may be of another kind, such as slower ones for storage.
void check_unnamed_rails(const PortSurvey& survey, const Expectations& expected, Problems& problems) {
  std::vector<std::string> shortfalls;
  shortfalls.reserve(survey.faults.size());
  for (const AdapterFault& fault : survey.faults) shortfalls.push_back(fault.problem);
  std::vector<std::string> down;
  size_t fit = 0;
  for (const PortInfo& port : survey.ports) {
    if (!has_link(port)) {
      if (port.infiniband) down.push_back(fmt::format("port {} is down", port.id));
    } else if (std::string shortfall = shortfall_of(port, expected); !shortfall.empty()) {
      shortfalls.push_back(std::move(shortfall));
    } else {
      ++fit;
    }
  }
  if (fit < expected.rails.count) {
    shortfalls.insert(shortfalls.end(), down.begin(), down.end());
    problems.emplace(Health::critical,
                     fmt::format("only {} of {} rails are fit{}{}", fit, expected.rails.count,
                                 shortfalls.empty() ? "" : ": ", absl::StrJoin(shortfalls, ", ")));
  } else if (expected.rails.count == 0) {
    for (std::string& shortfall : shortfalls) problems.emplace(Health::critical, std::move(shortfall));
    if (fit + shortfalls.size() == 0) problems.emplace(Health::critical, "no InfiniBand port has a link");
  }
}

// Where no rails are named, those with an IPoIB address are meant to be up.
void check_addressed_rails(const std::vector<PortInfo>& ports, std::span<const InterfaceAddress> addresses,
                           Problems& problems) {
  for (const PortInfo& port : ports) {
    const auto on_port = [&](const InterfaceAddress& one) {
      return one.gid.guid == port.gid.guid && !is_link_local(one.address);
    };
    if (port.infiniband && !has_link(port) && std::ranges::any_of(addresses, on_port)) {
      problems.emplace(Health::critical, fmt::format("port {} is down", port.id));
    }
  }
}

void check_daemon(const Globals& globals, const PortSurvey& survey, Problems& problems) {
  const OrStop<Json> status =
      ControlClient::connect(globals, kCheckTimeout).and_then([](ControlClient&& client) {
        return client.ask({{"command", "status"}});
      });
  if (!status) {
    problems.emplace(Health::warning, status.error().message);
    return;
  }
  for (const Json& finding : status->at("findings")) {
    const std::string problem = text_of(finding, "problem");
    const bool told = std::ranges::any_of(
        problems, [&](const auto& error) { return error.second.find(problem) != std::string::npos; });
    // Whether a broken adapter matters has been judged by the rails that are expected.
    const bool judged = std::ranges::count(survey.faults, problem, &AdapterFault::problem) != 0;
    if (!told && !judged && finding.at("severity") == "error") problems.emplace(Health::warning, problem);
  }
}

void print_health(Health health, const std::string& summary, const Problems& problems, bool json) {
  if (json) {
    Json list = Json::array();
    for (const auto& [severity, problem] : problems)
      list.push_back({{"health", name_of(severity)}, {"problem", problem}});
    return print_json({{"health", name_of(health)}, {"summary", summary}, {"problems", list}});
  }
  fmt::print("ACMD {}: {}\n", absl::AsciiStrToUpper(std::string{name_of(health)}), summary);
  if (problems.size() < 2) return;
  for (const auto& [severity, problem] : problems) fmt::print("{}: {}\n", name_of(severity), problem);
}

OrStop<Exit> run_check(const CheckFlags& flags, const Globals& globals) {
  const OrStop<Expectations> expected = read_expectations(flags);
  if (!expected) return tl::unexpected(expected.error());
  const auto survey = survey_ports();
  if (!survey) return stop(Exit::failed, "{}", survey.error());
  for (const AdapterFault& fault : survey->faults) {
    if (!fault.broken) return stop(Exit::failed, "{}", fault.problem);
  }
  const std::vector<PortInfo>& ports = survey->ports;

  const auto addresses = list_interface_addresses().value_or(std::vector<InterfaceAddress>{});
  Problems problems;
  for (const std::string& name : expected->rails.names) check_named_rail(name, *survey, *expected, problems);
  if (expected->rails.names.empty()) check_unnamed_rails(*survey, *expected, problems);
  if (!expected->rails.given()) check_addressed_rails(ports, addresses, problems);
  if (const auto unmanaged = unmanaged_ports_finding(ports))
    problems.emplace(Health::warning, unmanaged->problem);
  for (const Finding& small : arp::small_table_findings(addresses))
    problems.emplace(Health::warning, small.problem);
  check_daemon(globals, *survey, problems);

  const Health health = problems.empty() ? Health::ok : problems.begin()->first;
  // The same words on every sound node, whatever its rails, so that `clush -b` folds them into one line.
  std::string summary = problems.empty() ? "fit for jobs" : problems.begin()->second;
  if (problems.size() > 1) summary += fmt::format(" (and {} more)", problems.size() - 1);
  print_health(health, summary, problems, globals.json);
  if (flags.slurm) return health == Health::critical ? Exit::failed : Exit::ok;
  return static_cast<Exit>(health);
}

}  // namespace

void add_check_command(Command& root) {
  Command command = root.add("check", "Judge this node's health, for Slurm or Nagios",
                             "acmctl check\nacmctl check --rails 8 --rate 400 --pkey 0x8001");
  command.describe(
      "It asks the SA nothing. A dead subnet manager or daemon is only a warning.\n"
      "Exit status: 0 ok, 1 warning, 2 critical, 3 unknown or wrong usage.");
  const auto flags = std::make_shared<CheckFlags>();
  command.option("--rails", "RAILS", flags->rails, WantedRails::kHelp);
  command.option("--rate", "GBPS", flags->rate, "The least rate of each rail");
  command.option("-p,--pkey", "HEX", flags->pkeys, "A partition that each rail is in; may be repeated");
  command.flag("--slurm", flags->slurm, "Exit with 1 where critical, and with 0 for a warning");
  command.set_stop_status(static_cast<Exit>(Health::unknown));
  command.on_run([flags](const Globals& globals) { return run_check(*flags, globals); });
}

}  // namespace acmd
