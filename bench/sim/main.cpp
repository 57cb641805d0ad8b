// What a large cluster of daemons asks of its SA, in simulation. Exits with 1 where a case collapses.
#include <CLI/CLI.hpp>

#include "bench/sim/cases.h"

int main(int argc, char** argv) try {
  acmd::sim::Settings settings;
  double record_us = acmd::to_seconds(settings.sa.record_cost) * 1e6;
  CLI::App app{"Runs the resolver of many hosts against one simulated SA."};
  app.option_defaults()->always_capture_default();
  app.add_option("--hosts", settings.hosts, "Hosts in the cluster")->check(CLI::Range(100, 40'000));
  app.add_option("--job", settings.job, "Hosts of the all-to-all job")->check(CLI::PositiveNumber);
  app.add_option("--listeners", settings.listeners, "Hosts outside the job that hear every multicast");
  app.add_option("--sa-rate", settings.sa.requests_per_second, "Requests that the SA serves in a second")
      ->check(CLI::PositiveNumber);
  app.add_option("--sa-queue", settings.sa.queue_limit, "Requests that may wait; the SA drops any more")
      ->check(CLI::PositiveNumber);
  app.add_option("--record-cost", record_us, "Microseconds for each record of a table")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("!--no-tables", settings.table_fetch, "Turn table_fetch off");
  app.add_option("--seed", settings.seed, "Decides all chance");
  CLI11_PARSE(app, argc, argv);
  settings.sa.record_cost = acmd::Duration{static_cast<int64_t>(record_us * 1000)};
  settings.job = std::min(settings.job, settings.hosts);
  return acmd::sim::run_cases(settings) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
