// Random joins, leaves, deaths, losses and failovers. The model is what each member has been told.
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "mcast/held_group.h"
#include "tests/mcast/rig.h"

namespace acmd::mcast_test {
namespace {

class Chaos {
 public:
  explicit Chaos(uint64_t seed) : rig_(seed) {
    for (auto& member : members_) replace(member);
  }

  void step() {
    auto& member = members_.at(pick(members_.size()));
    const Gid group = some_group(*member);
    const JoinState bits = pick(3) == 0 ? JoinState{static_cast<uint8_t>(pick(16))} : JoinState::bit(pick(4));
    const size_t roll = pick(100);
    if (roll < 40) {
      member->send(join_of(group, bits, pick(8) == 0 ? kQKey + 1 : kQKey));
    } else if (roll < 43) {
      join_unnamed(*member, bits);
    } else if (roll < 62) {
      member->send(leave_of(group, pick(2) == 0 ? member->bits(group) : bits));
    } else if (roll < 68) {
      replace(member);
    } else if (roll < 72) {
      if (group != kOwn) rig_.sa.remote_join(join_of(group).record);
    } else if (roll < 74) {
      if (rig_.sa.bits(group) && !rig_.sa.bits(group).keeps_group()) unseen_.insert(group);
      rig_.sa.remote_leave(group);
    } else if (roll < 80) {
      disturb();
    } else {
      rig_.pass(std::array<Duration, 5>{500us, 1ms, 10ms, 1s, 10s}.at(pick(5)));
    }
  }

  void settle() {
    rig_.sa.request_loss = rig_.sa.answer_loss = 0;
    if (!rig_.port.active()) rig_.set_link(true);
    rig_.pass(10min);
    EXPECT_EQ(rig_.scheduler.running_timers(), 0U);
  }

  void check() {
    EXPECT_TRUE(own_.record());
    std::map<Gid, JoinState> model{{kOwn, kFullMember}};
    for (const auto& member : members_) {
      std::set<uint64_t> answered;
      for (const auto& answer : member->answers) EXPECT_TRUE(answered.insert(answer.transaction).second);
      EXPECT_EQ(answered.size(), member->sent);
      for (const auto& [name, record] : member->held) {
        if (!record.join_state) continue;
        model[name] |= record.join_state;
        if (vanished_unseen(name)) continue;
        ASSERT_TRUE(rig_.sa.groups.contains(name)) << name.to_string();
        EXPECT_EQ(record.mlid, rig_.sa.groups.at(name).record.mlid) << name.to_string();
        EXPECT_EQ(record.qkey, rig_.sa.groups.at(name).record.qkey) << name.to_string();
      }
    }
    EXPECT_EQ(rig_.groups->size(), model.size());
    for (const auto& [name, group] : rig_.sa.groups) {
      if (!vanished_unseen(name)) {
        EXPECT_EQ(group.bits.to_string(), model[name].to_string()) << name.to_string();
      }
    }
  }

  void check_nothing_is_left() {
    for (auto& member : members_) member.reset();
    rig_.pass(1min);
    EXPECT_EQ(rig_.groups->size(), 1U);
    for (const auto& [name, group] : rig_.sa.groups) EXPECT_TRUE(name == kOwn || !group.bits);
    for (const auto& [user, account] : rig_.accounts) EXPECT_EQ(account->memberships + account->pending, 0U);
  }

 private:
  static constexpr Gid kOwn{0xFF154001FFFF0003, Guid{}};

  size_t pick(size_t count) { return rig_.scheduler.random() % count; }
  void replace(std::optional<TestMember>& member) { member.emplace(rig_, static_cast<uint32_t>(pick(3))); }

  Gid some_group(const TestMember& member) {
    if (pick(30) == 0) return kOwn;
    if (member.held.empty() || pick(2) == 0) return mgid(1 + pick(3));
    return std::next(member.held.begin(), static_cast<long>(pick(member.held.size())))->first;
  }

  // A group whose name never arrives cannot be left, so this one is spared the faults.
  void join_unnamed(TestMember& member, JoinState bits) {
    if (rig_.sa.request_loss != 0 || rig_.sa.answer_loss != 0) return;
    member.ask(join_of({}, bits));
  }

  void disturb() {
    switch (pick(6)) {
      case 0: rig_.sa.request_loss = std::array{0U, 40U, 100U}.at(pick(3)); break;
      case 1: rig_.sa.answer_loss = std::array{0U, 40U, 100U}.at(pick(3)); break;
      case 2: rig_.sa.request_loss = rig_.sa.answer_loss = 0; break;
      case 3: rig_.set_link(!rig_.port.active() || pick(2) == 0); break;
      default:
        rig_.sa.keeps_mlids = pick(2) == 0;
        if (pick(3) != 0) rig_.sa.forget();
        if (rig_.port.active()) rig_.notice_new_sm();
    }
  }

  // Nothing tells a port with only non-members that the last full member elsewhere has left.
  bool vanished_unseen(Gid name) const { return unseen_.contains(name) && !rig_.sa.bits(name); }

  Rig rig_;
  HeldGroup own_{*rig_.groups, join_of(kOwn).record, member_mask::kCreate, [] {}};
  std::array<std::optional<TestMember>, 5> members_;
  std::set<Gid> unseen_;
};

TEST(Property, TheSaHoldsTheUnionOfTheLiveMembersBits) {
  for (uint64_t seed = 1; seed <= 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Chaos chaos{seed};
    for (int round = 0; round < 4; ++round) {
      for (int i = 0; i < 100; ++i) chaos.step();
      chaos.settle();
      chaos.check();
    }
    chaos.check_nothing_is_left();
  }
}

}  // namespace
}  // namespace acmd::mcast_test
