// A few hundred of the judged schedules. `./dev schedules` runs more, and tells a seed's story.
#include <gtest/gtest.h>

#include "tests/sim/judged/schedule.h"

namespace acmd::sim {
namespace {

TEST(Schedules, EveryAnswerIsFair) {
  size_t answers = 0;
  size_t paths = 0;
  for (uint64_t seed = 1; seed <= 400; ++seed) {
    const Ruling ruling = run({seed});
    if (const auto& objection = ruling.objection) {
      FAIL() << objection->kind << ": " << objection->detail << "\nSee ./dev schedules --count 1 --first "
             << seed;
    }
    answers += ruling.answers;
    paths += ruling.paths;
  }
  EXPECT_GT(paths, answers / 2) << "the faults leave too little to judge";
}

}  // namespace
}  // namespace acmd::sim
