#include <set>

#include "probe.h"

namespace probe {

class Umad : public Adapter {
 protected:
  static constexpr uint8_t kGet = 0x01, kSet = 0x02, kReport = 0x06, kGetTable = 0x12;
  static constexpr uint8_t kClassPortInfo = 0x01, kInformInfo = 0x03, kNodeRecord = 0x11;

  void SetUp() override {
    Adapter::SetUp();
    fd = umad_open_port("mlx5_0", 1);
    agent = umad_register(fd, 3, 2, 1, nullptr);
    ASSERT_GE(agent, 0);
  }
  void TearDown() override {
    umad_close_port(fd);
    Adapter::TearDown();
  }

  SaMad request(uint8_t method = kGet, uint8_t attribute = kClassPortInfo) const {
    return {port(1).sm_lid, method, attribute};
  }
  int send(SaMad mad, int timeout_ms = kPatienceMs, int retries = 0) const {
    return umad_send(fd, agent, mad.buffer.data(), 256, timeout_ms, retries);
  }
  int receive(int room = 256) {
    reply.buffer.assign(sizeof(ib_user_mad) + room, 0);
    length = room;
    return umad_recv(fd, reply.buffer.data(), &length, kPatienceMs);
  }
  void expect_time_out(const SaMad& mad) {
    ASSERT_EQ(send(mad, 50), 0);
    ASSERT_EQ(receive(), agent);
    EXPECT_EQ(reply.header().status, ETIMEDOUT);
  }
  static void await(const std::string& in_stats) {
    for (int tries = 0; acmlab("stats").find(in_stats) == std::string::npos; ++tries) {
      ASSERT_LT(tries, kPatienceMs / 10) << in_stats;
      usleep(10000);
    }
  }

  int fd = -1, agent = -1, length = 0;
  SaMad reply{0, 0, 0};
};

TEST_F(Umad, OverwritesTheUpperHalfOfTheTransactionId) {
  SaMad mad = request();
  mad.at(8) = 0xAB;
  ASSERT_EQ(send(mad), 0);
  ASSERT_EQ(receive(), agent);
  EXPECT_EQ(reply.at(3), 0x81);
  EXPECT_NE(reply.at(8), 0xAB);
  EXPECT_EQ(reply.at(15), 1);
  EXPECT_EQ(be16toh(reply.header().addr.lid), port(1).sm_lid);
  EXPECT_FALSE(readable(fd));
  EXPECT_EQ(umad_recv(fd, reply.buffer.data(), &length, 0), -EAGAIN);
}

TEST_F(Umad, KeepsATableThatDoesNotFit) {
  ASSERT_EQ(send(request(kGetTable, kNodeRecord)), 0);
  ASSERT_EQ(receive(), -ENOSPC);
  EXPECT_EQ(length, 56 + 5 * 112);  // Three ports and two switches.
  EXPECT_TRUE(readable(fd));
  EXPECT_EQ(receive(length), agent);
  EXPECT_EQ(length, 56 + 5 * 112);
}

TEST_F(Umad, GivesOneSegmentWithoutRmpp) {
  agent = umad_register(fd, 3, 2, 0, nullptr);
  ASSERT_EQ(send(request(kGetTable, kNodeRecord)), 0);
  ASSERT_EQ(receive(4096), agent);
  EXPECT_EQ(length, 256);
}

TEST_F(Umad, PassesOnATableThatWasCut) {
  acmlab("cut 150");
  ASSERT_EQ(send(request(kGetTable, kNodeRecord)), 0);
  ASSERT_EQ(receive(4096), agent);
  EXPECT_EQ(length, 56 + 150);
}

TEST_F(Umad, RetriesAndThenReturnsTheHeader) {
  acmlab("drop to-sa");
  ASSERT_EQ(send(request(), 10, 2), 0);
  ASSERT_EQ(receive(), agent);
  EXPECT_EQ(reply.header().status, ETIMEDOUT);
  EXPECT_EQ(length, 24);
  EXPECT_EQ(reply.at(3), kGet);
  await("3  a  ClassPortInfo Get");
}

TEST_F(Umad, DropsALateReply) {
  acmlab("delay from-sa 100");
  expect_time_out(request());
  await("reply to no open request");
  EXPECT_FALSE(readable(fd));
}

TEST_F(Umad, DropsTheReplyToARequestWithNoTimeOut) {
  ASSERT_EQ(send(request(), 0), 0);
  await("reply to no open request");
  EXPECT_FALSE(readable(fd));
}

TEST_F(Umad, RefusesADuplicateInFlight) {
  acmlab("drop to-sa");
  EXPECT_EQ(send(request()), 0);
  EXPECT_EQ(send(request()), -EIO);
}

TEST_F(Umad, NeedsTheSmsLidAndTheDefaultPartition) {
  SaMad elsewhere = request(), other_partition = request();
  elsewhere.header().addr.lid = htobe16(port(2).lid);
  umad_set_pkey(other_partition.buffer.data(), 1);
  expect_time_out(elsewhere);
  expect_time_out(other_partition);
  await("1  no such address");
  await("1  P_Key");
}

TEST_F(Umad, NeedsTheManagementQKey) {
  SaMad mad = request();
  mad.header().addr.qkey = 0;
  expect_time_out(mad);
}

TEST_F(Umad, ReachesTheSaFromAVirtualFunctionWithAGrh) {
  acmlab("require-grh a");
  EXPECT_TRUE(port(1).flags & IBV_QPF_GRH_REQUIRED);
  SaMad mad = request();
  expect_time_out(mad);
  ib_mad_addr_t route{.gid = {0xFE, 0x80, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 2}};
  umad_set_grh(mad.buffer.data(), &route);
  ASSERT_EQ(send(mad), 0);
  ASSERT_EQ(receive(), agent);
  EXPECT_EQ(reply.header().status, 0);
}

TEST_F(Umad, GivesReportsOnlyToTheAgentThatRegisteredThem) {
  SaMad subscribe = request(kSet, kInformInfo);
  const uint8_t fields[] = {0xFF, 0xFF, 0, 0, 0, 0,  1, 1,    0xFF, 0xFF,
                            0,    65,   0, 0, 1, 19, 0, 0xFF, 0xFF, 0xFF};
  std::ranges::copy(fields, &subscribe.at(56 + 16));
  ASSERT_EQ(send(subscribe), 0);
  ASSERT_EQ(receive(), agent);
  ASSERT_EQ(reply.at(4) | reply.at(5), 0);
  acmlab("unplug a:2");
  await("no agent");
  EXPECT_FALSE(readable(fd));

  long methods[16 / sizeof(long)] = {1 << kReport};
  const int listener = umad_register(fd, 3, 2, 1, methods);
  ASSERT_GE(listener, 0);
  EXPECT_EQ(umad_register(fd, 3, 2, 1, methods), -EPERM);
  acmlab("unplug a:3");
  ASSERT_EQ(receive(), listener);
  EXPECT_EQ(reply.at(3), kReport);
  EXPECT_EQ(umad_unregister(fd, listener), 0);
  EXPECT_GE(umad_register(fd, 3, 2, 1, methods), 0);
}

TEST_F(Umad, KeepsTheRequestsOfAllAgentsApart) {
  constexpr int kAgents = 31, kEach = 16;
  acmlab("delay from-sa 20");
  std::set<std::pair<int, int>> open;
  for (int i = 0; i < kAgents; ++i) {
    agent = umad_register(fd, 3, 2, 1, nullptr);
    for (uint8_t tid = 0; tid < kEach; ++tid) {
      ASSERT_EQ(send({port(1).sm_lid, kGet, kClassPortInfo, tid}), 0);
      open.emplace(agent, tid);
    }
  }
  ASSERT_EQ(open.size(), kAgents * kEach);
  while (!open.empty()) {
    const int receiver = receive();
    ASSERT_EQ(reply.header().status, 0);
    ASSERT_EQ(open.erase({receiver, reply.at(15)}), 1);
  }
}

TEST_F(Umad, FailsOnceTheDeviceHasGone) {
  const SaMad mad = request();
  acmlab("device remove a");
  EXPECT_EQ(receive(), -EIO);
  EXPECT_EQ(send(mad), -EIO);
  EXPECT_EQ(umad_open_port("mlx5_0", 1), -ENODEV);
}

}  // namespace probe
