// The publisher in simulation, for bench/map_publisher.py.
//
//   bench_map_publisher churn PODS             1,024 hosts to a pod; prints the figures as JSON
//   bench_map_publisher schedules FIRST COUNT  judges so many of its schedules
#include <cstdio>

#include "base/number.h"
#include "tests/map/rig/judged_publisher.h"
#include "tests/map/rig/publisher_rig.h"

namespace acmd {
namespace {

constexpr Duration kSweep = 1s;
constexpr Duration kStep = 100ms;
constexpr Duration kPhase = 2min;

class ChurnRun {
 public:
  explicit ChurnRun(size_t pods)
      : rig_({.pods = pods, .leaves = 32, .hosts = 32, .planes = 32, .cores = 32, .radix = 64}) {
    rig_.fabric.trunks.front().link = sim::Link::of(Rate::from_mbps(25'000).value());
    rig_.fabric.restart_sm(rig_.fabric.activity());
  }

  void run() {
    const TimePoint start = rig_.scheduler.now();
    rig_.start();
    rig_.await_whole();
    const double until_whole = to_seconds(rig_.scheduler.now() - start);
    const size_t base = rig_.store.bytes_fetched;
    rig_.pass(10s);
    const double at_rest = share_during([](Duration) {});

    rig_.store.bytes_fetched = 0;
    const double under_churn = share_during([this](Duration time) { churn(time); });
    const size_t churn_bytes = rig_.store.bytes_fetched / static_cast<size_t>(kPhase / 10s);
    fmt::print(
        R"({{"hosts": {}, "until_whole": {}, "base_bytes": {}, "at_rest": {}, "under_churn": {}, "answered": {}, )"
        R"("wrong": {}, "pairs": {}, "reboot_bytes": {}, "longest_request": {}, "errors": {}}})"
        "\n",
        rig_.fabric.hosts.size(), until_whole, base, at_rest, under_churn,
        static_cast<double>(answered_) / static_cast<double>(pairs_), wrong_, pairs_, churn_bytes,
        to_seconds(rig_.longest_request), rig_.errors_logged);
  }

 private:
  // The SM checks its switches every 10 s throughout.
  double share_during(const std::function<void(Duration)>& each_step) {
    const Duration before = rig_.busy_time;
    for (Duration time{}; time < kPhase; time += kStep) {
      if (time % 10s == 3s) rig_.fabric.light_sweep();
      each_step(time);
      rig_.pass(kStep);
    }
    return to_seconds(rig_.busy_time - before) / to_seconds(kPhase);
  }

  // Every 10 s a host is away for 5 s, and every minute a trunk for 30 s. Each change takes a sweep of its
  // own.
  void churn(Duration time) {
    sim::SwitchedFabric& fabric = rig_.fabric;
    const bool host_changes = time % 5s == 0s;
    const bool trunk_changes = time % 30s == 7500ms;
    if (time % 10s == 0s) host_ = 1 + rig_.scheduler.random() % (fabric.hosts.size() - 1);
    if (time % 60s == 7500ms) trunk_ = 1 + rig_.scheduler.random() % (fabric.trunks.size() - 1);
    if (host_changes) fabric.hosts[host_].up = !fabric.hosts[host_].up;
    if (trunk_changes) fabric.trunks[trunk_].up = !fabric.trunks[trunk_].up;
    if (host_changes || trunk_changes) fabric.sweep(kSweep);

    // An answer that is out of date, or under a head that has expired, counts as none.
    const sim::PublisherRig::Census census = rig_.census(kDefaultPKey, {}, 200);
    pairs_ += census.paths;
    wrong_ += census.altered;
    if (rig_.store.head().age(sim::wall_time(rig_.scheduler)))
      answered_ += census.paths - census.missing - census.altered;
  }

  sim::PublisherRig rig_;
  size_t host_ = 0;
  size_t trunk_ = 0;
  size_t pairs_ = 0;
  size_t answered_ = 0;
  size_t wrong_ = 0;
};

int judge_schedules(uint64_t first, uint64_t count) {
  sim::PublisherVerdict all;
  size_t failed = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const sim::PublisherVerdict verdict = sim::judge_publisher(seed);
    all.answers += verdict.answers;
    all.excused += verdict.excused;
    if (verdict.objection.empty()) continue;
    ++failed;
    fmt::print("seed {}: {}\n", seed,
               count == 1 ? verdict.objection : verdict.objection.substr(0, verdict.objection.find('\n')));
  }
  fmt::print("{} of {} schedules failed; {} answers were judged, and {} of those excused\n", failed, count,
             all.answers, all.excused);
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  const auto number = [&](size_t index) { return acmd::parse_number<uint32_t>(words.at(index)).value(); };
  if (words.at(0) == "schedules") return acmd::judge_schedules(number(1), number(2));
  acmd::ChurnRun{number(1)}.run();
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_map_publisher: %s\n", error.what());
  return 1;
}
