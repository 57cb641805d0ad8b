// From one daemon to the next.
#include <gtest/gtest.h>

#include "tests/mcast/rig.h"

namespace acmd::mcast_test {
namespace {

enum class Ending : uint8_t { stop, kill };

struct Restart : testing::TestWithParam<Ending> {
  void end_daemon() {
    if (GetParam() == Ending::stop) rig.wind_down();
    rig.kill_daemon();
  }

  Rig rig;
};

TEST_P(Restart, IsInvisibleWhileTheMemberKeepsItsConnection) {
  TestMember member{rig};
  member.ask(join_of(mgid(1), kFullMember | kNonMember));
  for (int i = 0; i < 3; ++i) {
    end_daemon();
    rig.pass(1h);
    rig.start_daemon({member.identity});
    rig.pass(1h);
  }
  EXPECT_EQ(rig.sa.count(SaMethod::remove), 0U);
  EXPECT_TRUE(member.reports.empty());
  EXPECT_EQ(rig.groups->view(mgid(1)).at(0).members.at(0).identity.pid, member.identity.pid);

  rig.fail_over();
  rig.pass(2s);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember | kNonMember);
  rig.roster->release(member.identity.connection);
  rig.pass();
  EXPECT_TRUE(rig.sa.groups.empty());
  EXPECT_TRUE(rig.journal->empty());
}

TEST_P(Restart, LeavesWhatHasNoMemberWithin15Seconds) {
  TestMember member{rig};
  for (uint64_t i = 1; i <= 300; ++i) member.ask(join_of(mgid(i)));
  end_daemon();
  rig.start_daemon({}, /*spread=*/20s);
  rig.pass(5s);
  rig.kill_daemon();
  rig.start_daemon({}, /*spread=*/20s);
  rig.pass(5s);
  EXPECT_EQ(rig.sa.groups.size(), 300U);
  rig.pass(10s);
  EXPECT_TRUE(rig.sa.groups.empty());
  EXPECT_TRUE(rig.journal->empty());
  EXPECT_EQ(rig.scheduler.running_timers(), 0U);
}

TEST_P(Restart, WaitsForEachMemberThatReconnects) {
  TestMember receiver{rig}, sender{rig};
  receiver.ask(join_of(mgid(1)));
  sender.ask(join_of(mgid(1), kSendOnlyNonMember));
  end_daemon();
  rig.start_daemon({});
  TestMember quick{rig}, slow{rig};
  EXPECT_EQ(quick.ask(join_of(mgid(1), kSendOnlyNonMember)), SaStatus::ok);
  rig.pass(5s);
  EXPECT_EQ(slow.ask(join_of(mgid(1))), SaStatus::ok);
  rig.pass(1min);
  EXPECT_EQ(rig.sa.count(SaMethod::remove), 0U);
}

TEST_P(Restart, FinishesJoinsAndLeavesOfUnknownFate) {
  TestMember member{rig};
  member.ask(join_of(mgid(1)));
  rig.sa.answer_loss = 100;
  member.send(join_of(mgid(2)));
  rig.pass(10ms);
  rig.silence(true);
  member.send(leave_of(mgid(1)));
  end_daemon();
  ASSERT_EQ(rig.sa.groups.size(), 2U);
  rig.sa.answer_loss = rig.sa.request_loss = 0;
  rig.start_daemon({member.identity});
  rig.pass(2s);
  EXPECT_TRUE(rig.sa.groups.empty());
}

TEST_P(Restart, HandsOverTheKernelsJoinEvenWhileTheSaIsSilent) {
  rig.kernel.has_interface = true;
  TestMember member{rig};
  member.ask(join_of(mgid(1)));
  end_daemon();
  rig.silence(true);
  rig.start_daemon({member.identity});
  rig.pass(5min);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember);
  rig.silence(false);
  rig.pass(5min);
  EXPECT_EQ(rig.sa.groups.at(mgid(1)).record.mlid, member.answers[0].record.mlid);
  rig.roster->release(member.identity.connection);
  rig.pass(1s);
  EXPECT_TRUE(rig.sa.groups.empty());
}

TEST_P(Restart, CleansUpWithoutCuttingOffTheKernelsUsers) {
  rig.kernel.has_interface = true;
  TestMember member{rig};
  member.ask(join_of(mgid(1)));
  member.ask(join_of(mgid(2)));
  const Ticket program = rig.kernel.join_directly(mgid(1));
  end_daemon();
  rig.start_daemon({});
  rig.pass(15s);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember);
  EXPECT_EQ(rig.sa.groups.size(), 1U);
  EXPECT_TRUE(rig.journal->empty());
}

INSTANTIATE_TEST_SUITE_P(After, Restart, testing::Values(Ending::stop, Ending::kill),
                         [](const auto& test) { return test.param == Ending::stop ? "AStop" : "AKill"; });

TEST(Journal, UsesItsSlotsAgainAndPassesOverDamage) {
  Rig rig;
  TestMember member{rig};
  for (uint64_t i = 1; i <= 100; ++i) {
    TestMember{rig}.ask(join_of(mgid(i)));
    rig.pass();
  }
  member.ask(join_of(mgid(1)));
  EXPECT_EQ(rig.journal_file.size(), 2 * Journal::kSlotSize);
  rig.kill_daemon();
  rig.journal_file.resize(rig.journal_file.size() + 1000, 0xFF);
  rig.start_daemon({member.identity});
  EXPECT_EQ(rig.journal->entries(kPortGid.guid).size(), 2U);
  EXPECT_EQ(rig.journal->damaged(), 8U);
  rig.kill_daemon();
  rig.start_daemon({member.identity});
  EXPECT_EQ(rig.journal->damaged(), 0U);
}

}  // namespace
}  // namespace acmd::mcast_test
