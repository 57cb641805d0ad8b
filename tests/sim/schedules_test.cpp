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
      {21'051'588, "a second request after another question's \"no path\""},
      {31'103'341, "a stale map from before a flush"},
      {22'012'834, "a reloaded route file, against an answer that was under way at a flush"},
      {31'096'785, "a route file from before QoS went off"},
      {21'023'678, "a stale address whose neighbour entry had failed unseen"},
      {21'002'543, "the SA's older word against a peer that is back at its LID"},
      {41'048'776, "a rate that an answer by LID has contradicted, under an LMC"},
      {43'086'150, "a rate from before the SA's features were known"},
      {43'057'574, "a stale SL of a route file that was never checked"},
      {43'068'898, "a remembered failure of an address that has been ours since"},
      {21'003'898, "a queued question that a new SM had no time for"},
      {21'000'908, "a wait for another service's request, once QoS is on"},
      {21'032'401, "a third round trip, after two shared requests"},
      {21'077'401, "a second request, since another virtual function has the same LID"},
      {22'084'853, "a late answer that wakes nobody"},
      {22'049'446, "a whole detour after the wait for an address"},
      {22'043'867, "a lost request that the kernel has come to wait for"},
      {44'085'105, "a wait for an answer that a flush has voided"},
      {43'157'913, "a second request, since another partition's answer was a little newer"},
      {21'065'790, "a stale path behind our own queue for a prompt SA"},
      {22'081'714, "a second request after a stale address is confirmed"},
      {44'103'672, "a second request in the background"},
      {43'072'047, "checks of an SL that no hit has paid for"},
      {43'128'419, "a second request, since two messages of a peer have crossed the first"},
      {53'839'253, "a crash where one question's second probe used up a mute fabric's turn"},
      {45'069'486, "a route file that is loaded between a port's leaving and its return"},
      {45'078'367, "a route file's rate, against an answer from while QoS seemed to have come"},
      {45'091'258, "an awaited address that a flush has dropped"},
      {53'423'631, "the route file's SL for this port, once it is back at an earlier LID"},
      {53'904'018, "an SL by LID that an answer by GID has contradicted, under an LMC"},
      {44'072'439, "a stale rate, against an answer that this port's new LID has overtaken"},
      {48'026'840, "a third round trip, after traps that came before the answers"},
      {53'274'832, "a refusal, after traps that came before each \"no path\""},
      {53'002'605, "a request that was given up for the map, though it had left"},
      {53'127'353, "a slow SA's \"no path\", remembered from its arrival"},
      {53'226'209, "a second request, since an old message of a peer has crossed the first"},
      {53'282'319, "the only multicast under `retries 0`, before the peers have joined"},
      {54'225'262, "a question that fails early, since the SA was dead before it was silent"},
      {54'019'086, "a line of the hosts file, after a fact and the kernel's entry have both failed"},
      {54'473'969, "a wait for features that were asked for before a flush"},
      {54'775'955, "a question that fails for a dead SA's word that was long on its way"},
      {54'642'395, "a second request, since a message of a peer has crossed \"no path\""},
      {54'711'846, "a second request, since the port has left another partition"},
      {56'255'211, "a wait for a try whose answer the link would drop, at a slow new SM"},
      {56'456'916, "the route file's stale rate, for a port that is asked for by the LID that it is back at"},
      {57'418'078, "a change of QoS that an old SM's late answer has hidden"},
      {57'593'859, "a probe after the whole detour has gone to a table"},
      {58'947'253, "a late path that has undone a newer \"no path\" to a question with constraints"},
      {62'150'143, "a probe after the whole detour, though the SA is quick"},
      {47'128'244, "a route file's rate, against an answer from before the SA's features"}};
  for (const auto& [seed, fault] : found) EXPECT_FALSE(run({seed}).objection) << fault;
}

}  // namespace
}  // namespace acmd::sim
