#pragma once

#include "tests/sim/cluster/sa.h"

namespace acmd::sim {

struct Settings {
  size_t hosts = 10'000;
  size_t job = 2'000;
  size_t listeners = 50;
  SaBehaviour sa;
  bool table_fetch = true;
  uint64_t seed = 1;
};

// Prints a line for each case. Returns whether none collapsed.
bool run_cases(const Settings& settings);

}  // namespace acmd::sim
