// A few hundred of the judged schedules. `./dev schedules` runs more, and tells a seed's story.
#include <gtest/gtest.h>

#include <map>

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

TEST(Schedules, ThoseThatFoundRareFaultsPass) {
  const std::map<uint64_t, std::string_view> found{
      {21'094'278, "an answer that the SA gave before QoS came"},
      {21'075'432, "a stale rate that the SA contradicted while this port moved"},
      {22'056'038, "the route file's rate for a port that moved away and back"},
      {21'022'112, "a second request for a path that does not exist, after its address is confirmed"},
      {21'051'588, "a second request after another question's \"no path\""}};
  for (const auto& [seed, fault] : found) EXPECT_FALSE(run({seed}).objection) << fault;
}

}  // namespace
}  // namespace acmd::sim
