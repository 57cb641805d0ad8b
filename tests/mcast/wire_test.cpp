// The record's layout, the compatibility check, and members that send MADs.
#include <gtest/gtest.h>
#include <infiniband/umad_sa_mcm.h>

#include <cstring>

#include "mcast/mad_member.h"
#include "tests/mcast/rig.h"

namespace acmd::mcast_test {
namespace {

MemberRecord full_record() {
  return {.mgid = mgid(9),
          .port_gid = kPortGid,
          .qkey = 0x01020304,
          .mlid = {0xC005},
          .mtu = Selected<Mtu>::exactly({4}),
          .tclass = 6,
          .pkey = {0x8007},
          .rate = Selected<Rate>::exactly({4}),  // 30 Gb/s
          .lifetime = Selected<Lifetime>::exactly({18}),
          .sl = 9,
          .flow_label = 0xABCDE,
          .hop_limit = 11,
          .scope = 5,
          .join_state = kSendOnlyFullMember | kNonMember,
          .proxy_join = true};
}

TEST(MemberRecord, IsLaidOutAsLibibumadHasIt) {
  std::array<uint8_t, sizeof(umad_sa_mcmember_record)> bytes{};
  full_record().store(bytes);
  umad_sa_mcmember_record theirs{};
  std::memcpy(&theirs, bytes.data(), bytes.size());
  EXPECT_EQ(Gid::load(theirs.mgid), mgid(9));
  EXPECT_EQ(Gid::load(theirs.portgid), kPortGid);
  EXPECT_EQ(ntohl(theirs.qkey), 0x01020304U);
  EXPECT_EQ(ntohs(theirs.mlid), 0xC005);
  EXPECT_EQ(ntohs(theirs.pkey), 0x8007);
  EXPECT_EQ(theirs.mtu, 0x84);
  EXPECT_EQ(theirs.tclass, 6);
  EXPECT_EQ(theirs.rate, 0x84);
  EXPECT_EQ(theirs.pkt_life, 0x92);
  EXPECT_EQ(theirs.sl_flow_hop, umad_sa_mcm_set_sl_flow_hop(9, 0xABCDE, 11));
  EXPECT_EQ(theirs.scope_state, umad_sa_mcm_set_scope_state(5, 0xA));
  EXPECT_TRUE(umad_sa_mcm_get_proxy_join(&theirs));
  EXPECT_EQ(MemberRecord::load(bytes), full_record());
}

TEST(MemberRecord, EachFieldCountsOnlyUnderItsMask) {
  const auto check = [](uint64_t mask, void (*spoil)(MemberRecord&)) {
    MemberRecord join = full_record();
    spoil(join);
    EXPECT_FALSE(full_record().meets(join, mask)) << mask;
    EXPECT_TRUE(full_record().meets(join, ~(mask & -mask))) << mask;
  };
  check(UMAD_SA_MCM_COMP_MASK_QKEY, [](MemberRecord& r) { ++r.qkey; });
  check(UMAD_SA_MCM_COMP_MASK_MLID, [](MemberRecord& r) { ++r.mlid.value; });
  check(UMAD_SA_MCM_COMP_MASK_TCLASS, [](MemberRecord& r) { ++r.tclass; });
  check(UMAD_SA_MCM_COMP_MASK_PKEY, [](MemberRecord& r) { ++r.pkey.value; });
  check(UMAD_SA_MCM_COMP_MASK_SL, [](MemberRecord& r) { ++r.sl; });
  check(UMAD_SA_MCM_COMP_MASK_FLOW_LABEL, [](MemberRecord& r) { ++r.flow_label; });
  check(UMAD_SA_MCM_COMP_MASK_HOP_LIMIT, [](MemberRecord& r) { ++r.hop_limit; });
  check(UMAD_SA_MCM_COMP_MASK_SCOPE, [](MemberRecord& r) { ++r.scope; });
  check(UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_MTU_SEL,
        [](MemberRecord& r) { ++r.mtu.value.code; });
  check(UMAD_SA_MCM_COMP_MASK_RATE | UMAD_SA_MCM_COMP_MASK_RATE_SEL,
        [](MemberRecord& r) { ++r.rate.value.code; });
  check(UMAD_SA_MCM_COMP_MASK_LIFE_TIME | UMAD_SA_MCM_COMP_MASK_LIFE_TIME_SEL,
        [](MemberRecord& r) { r.lifetime.selector = Selector::less_than; });
}

TEST(MemberRecord, ComparesRatesBySpeed) {
  MemberRecord join;
  join.rate = {Selector::greater_than, Rate{6}};  // 20 Gb/s, with a higher code than 30.
  EXPECT_TRUE(full_record().meets(join, member_mask::kRate));
  join.rate.selector = Selector::less_than;
  EXPECT_FALSE(full_record().meets(join, member_mask::kRate));
}

TEST(JoinState, ReadsWhatItWrites) {
  for (uint8_t bits = 1; bits < 16; ++bits)
    EXPECT_EQ(JoinState::parse(JoinState{bits}.to_string()), JoinState{bits});
  for (const char* text : {"", "none", "full,", "ful"}) EXPECT_FALSE(JoinState::parse(text)) << text;
}

struct Mads : testing::Test {
  using Packet = std::vector<uint8_t>;
  static constexpr uint64_t kTransaction = 0x1122334455667788;

  static Packet request(SaMethod method) {
    std::array<uint8_t, MemberRecord::kSize> record{};
    join_of(mgid(1)).record.store(record);
    return SaMessage::encode({.method = method,
                              .transaction = kTransaction,
                              .attribute = SaAttribute::member_record,
                              .mask = member_mask::kCreate},
                             record);
  }
  static Packet with_byte(size_t offset, uint8_t value) {
    Packet packet = request(SaMethod::set);
    packet.at(offset) = value;
    return packet;
  }
  void expect_rejection(const Packet& packet, SaStatus status) {
    sent.clear();
    member.receive(packet);
    ASSERT_EQ(sent.size(), 1U);
    ASSERT_EQ(sent[0].size(), 256U);
    EXPECT_EQ(sent[0][3] & 0x80, 0x80);
    EXPECT_EQ(SaStatus{load_be<uint16_t>(sent[0], 4)}, status);
    EXPECT_EQ(load_be<uint64_t>(sent[0], 8), kTransaction);
  }

  Rig rig;
  Counters<MemberDrop> drops;
  std::vector<Packet> sent;
  MadMember member{rig.account(1000), {}, rig.finder(), drops, [this](Bytes mad) {
                     sent.emplace_back(mad.begin(), mad.end());
                   }};
};

TEST_F(Mads, JoinReportAndLeave) {
  member.receive(request(SaMethod::set));
  rig.pass();
  rig.sa.keeps_mlids = false;
  rig.fail_over();
  rig.pass(2s);
  member.receive(request(response_to(SaMethod::report)));
  member.receive(request(SaMethod::remove));

  ASSERT_EQ(sent.size(), 3U);
  EXPECT_EQ(sent[0][3], 0x81);
  EXPECT_EQ(sent[1][3], 0x06);
  EXPECT_EQ(sent[2][3], 0x95);
  EXPECT_EQ(load_be<uint64_t>(sent[2], 8), kTransaction);
  EXPECT_EQ(MemberRecord::load(SaMessage::parse(sent[1]).value().payload).join_state, kFullMember);
  EXPECT_EQ(drops[MemberDrop::malformed], 0U);
}

TEST_F(Mads, AWrongPacketGetsAnErrorAndChangesNothing) {
  for (const size_t size : {16U, 108U, 255U, 257U}) {
    Packet packet = request(SaMethod::set);
    packet.resize(size);
    expect_rejection(packet, SaStatus::request_invalid);
  }
  for (const size_t offset : {0U, 1U, 2U}) expect_rejection(with_byte(offset, 9), SaStatus::bad_version);
  expect_rejection(request(SaMethod::get), SaStatus::method_unsupported);
  expect_rejection(with_byte(17, 0x35), SaStatus::attribute_unsupported);

  sent.clear();
  member.receive(Packet{});
  member.receive(Packet(15, 1));
  member.receive(with_byte(3, 0x81));
  rig.pass();
  EXPECT_TRUE(sent.empty());
  EXPECT_TRUE(rig.sa.seen.empty());
  EXPECT_EQ(drops[MemberDrop::malformed], 12U);
}

}  // namespace
}  // namespace acmd::mcast_test
