// Runs seeded schedules of faults in simulation, with acmd and with no daemon. Exits with 1 where acmd does
// worse.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>
#include <span>
#include <vector>

#include "tests/sim/judged/schedule.h"

namespace {

constexpr size_t kSeedsShown = 40;

struct Kind {
  std::string detail;  // Of the first.
  std::vector<uint64_t> seeds;
};

}  // namespace

int main(int argc, char** argv) try {
  uint64_t count = 100'000;
  uint64_t first = 1;
  size_t traces = 1;
  CLI::App app{
      "Judges acmd against no daemon, under seeded schedules of faults. ACMD_SIM_LOG=1 shows the daemons' "
      "logs."};
  app.option_defaults()->always_capture_default();
  app.add_option("--count", count, "Schedules to run")->check(CLI::PositiveNumber);
  app.add_option("--first", first, "The first one's seed");
  app.add_option("--traces", traces, "Kinds of fault to tell the shortest story of");
  CLI11_PARSE(app, argc, argv);

  std::map<std::string, Kind> kinds;
  acmd::sim::Caseload all;
  uint64_t failed = 0;
  for (uint64_t seed = first; seed - first < count; ++seed) {
    const acmd::sim::Ruling ruling = acmd::sim::run({seed});
    all += ruling.caseload;
    if (!ruling.objection) continue;
    ++failed;
    const auto [kind, is_new] = kinds.try_emplace(ruling.objection->kind, ruling.objection->detail);
    kind->second.seeds.push_back(seed);
    if (!is_new || kinds.size() > traces) continue;
    const acmd::sim::Schedule story = acmd::sim::shortened({seed});
    fmt::print(stderr, "\nSeed {}, without the steps that do not matter:\n", seed);
    acmd::sim::run(story, stderr);
  }

  for (const auto& [name, kind] : kinds) {
    fmt::print("{:6} {}\n       seed {}: {}\n", kind.seeds.size(), name, kind.seeds.front(), kind.detail);
    const auto more = std::span{kind.seeds}.first(std::min(kind.seeds.size(), kSeedsShown)).subspan(1);
    if (!more.empty()) fmt::print("       also {}\n", fmt::join(more, ", "));
  }
  fmt::print(
      "{} of {} schedules failed. {} answers were judged, {} of them paths, {} of those from the map and {} "
      "stale.\n"
      "The SA worked on {} requests of the hosts, and {} of their twins.\n",
      failed, count, all.answers, all.paths, all.from_map, all.stale, all.requests, all.twins_requests);
  return failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
