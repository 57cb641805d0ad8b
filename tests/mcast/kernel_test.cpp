// Groups that programs join through the kernel too.
#include <gtest/gtest.h>

#include "tests/mcast/rig.h"

namespace acmd::mcast_test {
namespace {

struct WithTheKernel : testing::Test {
  WithTheKernel() { rig.kernel.has_interface = true; }

  void expect_to_outlast_a_program() {
    EXPECT_TRUE(rig.kernel.join_directly(mgid(1)));
    rig.pass(10ms);
    EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember);
  }

  Rig rig;
  TestMember member{rig};
};

TEST_F(WithTheKernel, EachOutlastsTheOthersLeave) {
  for (const JoinState bit : {kFullMember, kSendOnlyFullMember}) {
    Ticket program = rig.kernel.join_directly(mgid(1), bit);
    member.ask(join_of(mgid(1), bit));
    program.reset();
    rig.pass(1s);
    EXPECT_EQ(rig.sa.bits(mgid(1)), bit);
    program = rig.kernel.join_directly(mgid(1), bit);
    member.ask(leave_of(mgid(1), bit));
    rig.pass(1s);
    EXPECT_EQ(rig.sa.bits(mgid(1)), bit);
    program.reset();
    rig.pass(1s);
    EXPECT_TRUE(rig.sa.groups.empty());
  }
  EXPECT_EQ(rig.sa.count(SaMethod::remove), 0U);
  EXPECT_EQ(rig.scheduler.running_timers(), 0U);
}

TEST_F(WithTheKernel, NoMlidLeaksWhenTheFullMemberGoesBeforeTheSendOnlyOne) {
  // The kernel cannot join a group with the second Q_Key.
  for (const uint32_t qkey : {kQKey, kQKey + 1}) {
    TestMember sender{rig};
    member.ask(join_of(mgid(1), kFullMember, qkey));
    sender.ask(join_of(mgid(1), kSendOnlyFullMember, qkey));
    member.ask(leave_of(mgid(1)));
    rig.pass(300ms);
    EXPECT_EQ(rig.sa.bits(mgid(1)), kSendOnlyFullMember);
    EXPECT_TRUE(sender.reports.empty());
    sender.ask(leave_of(mgid(1), kSendOnlyFullMember));
    rig.pass(5s);
    EXPECT_TRUE(rig.sa.groups.empty());
    EXPECT_EQ(std::exchange(rig.subnet->table.leaked_mlids, 0), 0U) << qkey;
  }
}

TEST_F(WithTheKernel, NoMlidLeaksWhenBothGoAtOnceOrAfterARestart) {
  for (const bool restart : {false, true}) {
    TestMember both{rig};
    both.ask(join_of(mgid(1), kFullMember | kSendOnlyFullMember));
    if (restart) {
      rig.kernel.has_interface = false;
      rig.kill_daemon();
      rig.start_daemon({});
    } else {
      both.ask(leave_of(mgid(1), kFullMember | kSendOnlyFullMember));
    }
    rig.pass(1min);
    EXPECT_TRUE(rig.sa.groups.empty());
    EXPECT_EQ(std::exchange(rig.subnet->table.leaked_mlids, 0), 0U) << restart;
  }
}

TEST_F(WithTheKernel, UndoingAJoinOfUnknownFateCutsOffNobody) {
  const Ticket program = rig.kernel.join_directly(mgid(1));
  rig.sa.answer_loss = 100;
  EXPECT_EQ(member.ask(join_of(mgid(1))), SaStatus::busy);
  rig.sa.answer_loss = 0;
  rig.pass(2min);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember);
  EXPECT_EQ(rig.groups->size(), 0U);
}

TEST_F(WithTheKernel, JoinsThereAgainOnceIpoibIsBackAfterAFailover) {
  member.ask(join_of(mgid(1)));
  rig.kernel.has_broadcast_group = false;
  rig.fail_over();
  rig.pass(5s);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kFullMember);
  rig.kernel.has_broadcast_group = true;
  rig.pass(20s);
  expect_to_outlast_a_program();
}

TEST_F(WithTheKernel, JoinsThereOnceThereIsAnInterface) {
  rig.kernel.has_interface = false;
  member.ask(join_of(mgid(1)));
  rig.kernel.has_interface = true;
  rig.roster->on_kernel_change();
  rig.pass(2s);
  expect_to_outlast_a_program();
}

TEST_F(WithTheKernel, RepeatsALeaveThatTheKernelGaveUp) {
  member.ask(join_of(mgid(1)));
  rig.kernel.loses_leaves = true;
  rig.silence(true);
  member.ask(leave_of(mgid(1)));
  rig.pass(1min);
  rig.kernel.loses_leaves = false;
  rig.silence(false);
  rig.pass(2min);
  EXPECT_TRUE(rig.sa.groups.empty());
}

TEST_F(WithTheKernel, JoinsNonMembersBitsAgainThatItHasLeft) {
  member.ask(join_of(mgid(1), kSendOnlyFullMember | kNonMember));
  rig.pass(3s);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kSendOnlyFullMember | kNonMember);
  EXPECT_TRUE(rig.kernel.join_directly(mgid(1)));
  rig.pass(30s);
  EXPECT_EQ(rig.sa.bits(mgid(1)), kSendOnlyFullMember | kNonMember);
}

TEST_F(WithTheKernel, AGroupThatItCannotJoinIsHeldAndLeftDirectly) {
  auto other_sl = join_of(mgid(2));
  other_sl.record.sl = 3;
  for (const MemberRequest& join : {join_of(mgid(1), kFullMember, kQKey + 1), other_sl}) {
    EXPECT_EQ(member.ask(join), SaStatus::ok);
    rig.pass(1h);
    EXPECT_EQ(rig.scheduler.running_timers(), 0U);
    EXPECT_EQ(rig.sa.bits(join.record.mgid), kFullMember);
    member.ask(leave_of(join.record.mgid));
    rig.pass();
    EXPECT_TRUE(rig.sa.groups.empty());
  }
  EXPECT_LE(rig.kernel.joins, 3U);
}

}  // namespace
}  // namespace acmd::mcast_test
