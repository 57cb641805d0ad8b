// A seed's worth of faults and questions on a small cluster, with every answer judged.
#pragma once

#include <bitset>
#include <cstdint>
#include <cstdio>
#include <optional>

#include "tests/sim/judged/court.h"

namespace acmd::sim {

struct Schedule {
  static constexpr size_t kSteps = 64;

  uint64_t seed = 1;
  std::bitset<kSteps> left_out;  // The other steps make the same choices without these.
};

struct Ruling {
  std::optional<Objection> objection;
  Caseload caseload;
};

// It ends at the first objection. What happens is told to `trace`, unless that is null.
Ruling run(const Schedule& schedule, std::FILE* trace = nullptr);

// A failing schedule, without the steps that its kind of objection does not need.
Schedule shortened(Schedule schedule);

}  // namespace acmd::sim
