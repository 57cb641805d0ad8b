// A few hundred of the judged schedules. `./dev schedules` runs more, and tells a seed's story.
#include <gtest/gtest.h>

#include "tests/sim/judged/schedule.h"

namespace acmd::sim {
namespace {

TEST(Schedules, AcmdIsNeverWorseThanNoDaemon) {
  Caseload all;
  for (uint64_t seed = 1; seed <= 400; ++seed) {
    const Ruling ruling = run({seed});
    if (const auto& objection = ruling.objection) {
      FAIL() << objection->kind << ": " << objection->detail << "\nSee ./dev schedules --count 1 --first "
             << seed;
    }
    all += ruling.caseload;
  }
  EXPECT_GT(all.paths, all.answers / 2) << "the faults leave too little to judge";
  EXPECT_GT(all.stale, 0U);
  EXPECT_GT(all.from_map, 0U);
}

}  // namespace
}  // namespace acmd::sim
