#include <fcntl.h>

#include <array>

#include "probe.h"

namespace probe {

class Verbs : public Adapter {
 protected:
  static constexpr uint32_t kQKey = 0x1234;
  static constexpr int kDepth = 2;
  static constexpr int kInitMask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY;
  static constexpr ibv_gid kGroup{{0xFF, 0x15, 0xAB, 0xCD}};

  void SetUp() override {
    Adapter::SetUp();
    pd = ibv_alloc_pd(verbs);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE);
    channel = ibv_create_comp_channel(verbs);
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    sent = ibv_create_cq(verbs, 16, nullptr, nullptr, 0);
    received = ibv_create_cq(verbs, 4, nullptr, channel, 0);
  }
  void TearDown() override {
    for (ibv_qp* qp : queue_pairs) EXPECT_EQ(ibv_destroy_qp(qp), 0);
    for (ibv_ah* ah : handles) EXPECT_EQ(ibv_destroy_ah(ah), 0);
    EXPECT_EQ(ibv_destroy_cq(sent) | ibv_destroy_cq(received), 0);
    EXPECT_EQ(ibv_destroy_comp_channel(channel) | ibv_dereg_mr(mr), 0);
    EXPECT_EQ(ibv_dealloc_pd(pd), 0);
    Adapter::TearDown();
  }

  ibv_qp* create() {
    ibv_qp_init_attr attributes{.send_cq = sent,
                                .recv_cq = received,
                                .cap = {kDepth, kDepth, 1, 1},
                                .qp_type = IBV_QPT_UD,
                                .sq_sig_all = 1};
    return queue_pairs.emplace_back(ibv_create_qp(pd, &attributes));
  }
  static int move(ibv_qp* qp, ibv_qp_state state, int mask, uint8_t number = 1, uint16_t pkey_index = 0) {
    ibv_qp_attr attributes{.qp_state = state, .qkey = kQKey, .pkey_index = pkey_index, .port_num = number};
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
  }
  ibv_qp* ready(uint8_t number, uint16_t pkey_index = 0) {
    ibv_qp* qp = create();
    EXPECT_EQ(move(qp, IBV_QPS_INIT, kInitMask, number, pkey_index), 0);
    EXPECT_EQ(move(qp, IBV_QPS_RTR, 0), 0);
    EXPECT_EQ(move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN), 0);
    settle();
    return qp;
  }
  ibv_ah* route(uint8_t from, uint16_t lid, ibv_gid to) {
    ibv_ah_attr attributes{.grh = {.dgid = to}, .dlid = lid, .is_global = 1, .port_num = from};
    return handles.emplace_back(ibv_create_ah(pd, &attributes));
  }
  ibv_ah* route(uint8_t from, int to) { return route(from, port(to).lid, gid(to)); }

  int post_receive(ibv_qp* qp, uint32_t size = 296) {
    ibv_sge entry{reinterpret_cast<uintptr_t>(memory.data()), size, mr->lkey};
    ibv_recv_wr request{.sg_list = &entry, .num_sge = 1}, *bad = nullptr;
    return ibv_post_recv(qp, &request, &bad);
  }
  int post_send(ibv_qp* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey = kQKey, size_t offset = 512) {
    ibv_sge entry{reinterpret_cast<uintptr_t>(memory.data()) + offset, 256, mr->lkey};
    ibv_send_wr request{.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad = nullptr;
    request.wr.ud = {ah, qpn, qkey};
    return ibv_post_send(qp, &request, &bad);
  }
  void send(ibv_qp* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey = kQKey) {
    EXPECT_EQ(post_send(qp, ah, qpn, qkey), 0);
    EXPECT_EQ(ibv_poll_cq(sent, 1, wc), 1);
    settle();
  }
  int arrivals() { return ibv_poll_cq(received, static_cast<int>(std::size(wc)), wc); }

  // Joins or leaves kGroup at the SA, and returns its MLID.
  uint16_t ask_sa(int number, uint8_t method) {
    SaMad mad{0, method, 0x38};
    mad.at(53) = 0x01, mad.at(54) = 0x30, mad.at(55) = 0xC7;
    std::ranges::copy(kGroup.raw, &mad.at(56));
    std::ranges::copy(gid(number).raw, &mad.at(72));
    mad.at(96) = mad.at(97) = 0xFF, mad.at(104) = 1;
    std::string hex;
    for (size_t i = 0; i < 256; ++i)
      hex += {"0123456789abcdef"[mad.at(i) >> 4], "0123456789abcdef"[mad.at(i) & 15]};
    const std::string answer = acmlab("sa a:" + std::to_string(number) + " " + hex);
    EXPECT_EQ(answer.substr(8, 4), "0000");
    return std::stoul(answer.substr(92 * 2, 4), nullptr, 16);
  }
  uint16_t join(int number) { return ask_sa(number, 0x02); }
  void leave(int number) { ask_sa(number, 0x15); }

  std::array<uint8_t, 1024> memory{};
  ibv_pd* pd = nullptr;
  ibv_mr* mr = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_cq *sent = nullptr, *received = nullptr;
  ibv_wc wc[8]{};
  std::vector<ibv_qp*> queue_pairs;
  std::vector<ibv_ah*> handles;
};

TEST_F(Verbs, DeliversADatagramBehindItsGrh) {
  ibv_qp *a = ready(1), *b = ready(2);
  memory[512] = 42;
  post_receive(b);
  send(a, route(1, 2), b->qp_num);
  ASSERT_EQ(arrivals(), 1);
  EXPECT_EQ(wc[0].byte_len, 296);
  EXPECT_EQ(wc[0].slid, port(1).lid);
  EXPECT_EQ(wc[0].src_qp, a->qp_num);
  EXPECT_TRUE(wc[0].wc_flags & IBV_WC_GRH);
  EXPECT_EQ(memcmp(&memory[8], gid(1).raw, 16), 0);
  EXPECT_EQ(memory[40], 42);
}

TEST_F(Verbs, EnforcesStatesAndTheirMasks) {
  ibv_qp* qp = create();
  EXPECT_EQ(post_receive(qp), EINVAL);
  EXPECT_EQ(move(qp, IBV_QPS_RTR, 0), EINVAL);
  EXPECT_EQ(move(qp, IBV_QPS_INIT, kInitMask & ~IBV_QP_QKEY), EINVAL);
  EXPECT_EQ(move(qp, IBV_QPS_INIT, kInitMask | IBV_QP_ACCESS_FLAGS), EINVAL);
  EXPECT_EQ(move(qp, IBV_QPS_INIT, kInitMask), 0);
  EXPECT_EQ(move(qp, IBV_QPS_RTR, 0), 0);
  EXPECT_EQ(post_send(qp, route(1, 2), 1), EINVAL);
  EXPECT_EQ(move(qp, IBV_QPS_RTS, 0), EINVAL);
}

TEST_F(Verbs, EnforcesQueueDepths) {
  ibv_qp* qp = ready(1);
  ibv_ah* ah = route(1, 2);
  for (int i = 0; i < kDepth; ++i) EXPECT_EQ(post_receive(qp) | post_send(qp, ah, 1), 0);
  EXPECT_EQ(post_receive(qp), ENOMEM);
  EXPECT_EQ(post_send(qp, ah, 1), ENOMEM);
  EXPECT_EQ(ibv_poll_cq(sent, 1, wc), 1);
  EXPECT_EQ(post_send(qp, ah, 1), 0);
}

TEST_F(Verbs, ReportsACompletionQueueThatOverruns) {
  for (int i = 0; i < 5; ++i) {
    ibv_qp* qp = ready(1);
    post_receive(qp);
    move(qp, IBV_QPS_ERR, 0);
  }
  EXPECT_EQ(arrivals(), 4);
  EXPECT_EQ(wc[0].status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(Verbs, EnforcesRegionBounds) {
  ibv_qp *a = ready(1), *b = ready(2);
  post_receive(b, memory.size() + 1);
  send(a, route(1, 2), b->qp_num);
  ASSERT_EQ(arrivals(), 1);
  EXPECT_EQ(wc[0].status, IBV_WC_LOC_PROT_ERR);
  post_send(a, route(1, 2), b->qp_num, kQKey, memory.size() - 255);
  ASSERT_EQ(ibv_poll_cq(sent, 1, wc), 1);
  EXPECT_EQ(wc[0].status, IBV_WC_LOC_PROT_ERR);
}

TEST_F(Verbs, FailsAReceiveWithNoRoomForTheGrh) {
  ibv_qp *a = ready(1), *b = ready(2);
  post_receive(b, 256);
  send(a, route(1, 2), b->qp_num);
  ASSERT_EQ(arrivals(), 1);
  EXPECT_EQ(wc[0].status, IBV_WC_LOC_LEN_ERR);
}

TEST_F(Verbs, DropsWhatArrivesBeforeAReceiveIsPosted) {
  ibv_qp *a = ready(1), *b = ready(2);
  send(a, route(1, 2), b->qp_num);
  post_receive(b);
  EXPECT_EQ(arrivals(), 0);
}

TEST_F(Verbs, ChecksTheQKey) {
  ibv_qp *a = ready(1), *b = ready(2);
  post_receive(b);
  send(a, route(1, 2), b->qp_num, kQKey + 1);
  EXPECT_EQ(arrivals(), 0);
  send(a, route(1, 2), b->qp_num, 0x80000000);  // The sender's own.
  EXPECT_EQ(arrivals(), 1);
}

TEST_F(Verbs, ChecksMembershipOfThePartition) {
  ibv_qp *full = ready(1, 1), *limited = ready(2, 1), *stranger = ready(2, 0), *target = ready(3, 1);
  post_receive(target);
  send(limited, route(2, 3), target->qp_num);
  send(stranger, route(2, 3), target->qp_num);
  EXPECT_EQ(arrivals(), 0);
  send(full, route(1, 3), target->qp_num);
  EXPECT_EQ(arrivals(), 1);
}

TEST_F(Verbs, DeliversByTheLidOfTheMoment) {
  ibv_qp *a = ready(1), *b = ready(2);
  ibv_ah* old = route(1, 2);
  acmlab("move-lid a:2");
  post_receive(b);
  send(a, old, b->qp_num);
  EXPECT_EQ(arrivals(), 0);
  send(a, route(1, 2), b->qp_num);
  EXPECT_EQ(arrivals(), 1);
}

TEST_F(Verbs, DeliversMulticastWhereAttachedAndJoined) {
  ibv_qp *sender = ready(1), *only_joined = ready(2), *only_attached = ready(3);
  for (ibv_qp* qp : queue_pairs) post_receive(qp), post_receive(qp);
  const uint16_t mlid = join(1);
  join(2);
  for (ibv_qp* qp : {sender, only_attached}) ASSERT_EQ(ibv_attach_mcast(qp, &kGroup, mlid), 0);
  ibv_ah* ah = route(1, mlid, kGroup);
  send(sender, ah, 0xFFFFFF);
  ASSERT_EQ(arrivals(), 1);
  EXPECT_EQ(wc[0].qp_num, sender->qp_num);

  ASSERT_EQ(ibv_attach_mcast(only_joined, &kGroup, mlid), 0);
  join(3);
  send(sender, ah, 0xFFFFFF);
  EXPECT_EQ(arrivals(), 3);

  for (ibv_qp* qp : queue_pairs) post_receive(qp);
  leave(2);
  send(sender, ah, 0xFFFFFF);
  EXPECT_EQ(arrivals(), 2);
  acmlab("sm restart");
  send(sender, ah, 0xFFFFFF);
  EXPECT_EQ(arrivals(), 0);
  for (ibv_qp* qp : queue_pairs) EXPECT_EQ(ibv_detach_mcast(qp, &kGroup, mlid), 0);
}

TEST_F(Verbs, RaisesOneEventForEachArming) {
  ibv_qp *a = ready(1), *b = ready(2);
  ibv_ah* ah = route(1, 2);
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  post_receive(b);
  send(a, ah, b->qp_num);
  ibv_req_notify_cq(received, 0);
  EXPECT_FALSE(readable(channel->fd));  // That came too early.
  EXPECT_EQ(arrivals(), 1);

  post_receive(b), post_receive(b);
  send(a, ah, b->qp_num);
  EXPECT_TRUE(readable(channel->fd));
  EXPECT_EQ(ibv_get_cq_event(channel, &cq, &user), 0);
  ibv_ack_cq_events(cq, 1);
  EXPECT_FALSE(readable(channel->fd));
  send(a, ah, b->qp_num);
  EXPECT_EQ(ibv_get_cq_event(channel, &cq, &user), -1);
  EXPECT_EQ(errno, EAGAIN);
  EXPECT_EQ(arrivals(), 2);
}

TEST_F(Verbs, ReportsEventsLeftUnacknowledged) {
  ibv_qp* qp = ready(1);
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  ibv_req_notify_cq(received, 0);
  post_receive(qp);
  move(qp, IBV_QPS_ERR, 0);
  EXPECT_EQ(ibv_get_cq_event(channel, &cq, &user), 0);
  acmlab("event sm-change a:1");
  ibv_async_event event;
  EXPECT_EQ(ibv_get_async_event(verbs, &event), 0);
}

TEST_F(Verbs, RefusesToDestroyWhatIsInUse) {
  ibv_qp* qp = ready(1);
  ibv_ah* ah = route(1, 2);
  post_send(qp, ah, 1);
  ibv_attach_mcast(qp, &kGroup, 0xC001);
  EXPECT_EQ(ibv_destroy_ah(ah), EBUSY);
  EXPECT_EQ(ibv_destroy_qp(qp), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(received), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(channel), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(pd), EBUSY);
  ibv_detach_mcast(qp, &kGroup, 0xC001);
}

TEST_F(Verbs, FlushesAndFailsOnceTheDeviceHasGone) {
  post_receive(ready(1));
  acmlab("device fail a");
  ASSERT_EQ(arrivals(), 1);
  EXPECT_EQ(wc[0].status, IBV_WC_WR_FLUSH_ERR);
  ibv_port_attr attributes;
  EXPECT_EQ(ibv_query_port(verbs, 1, &attributes), EIO);
  EXPECT_EQ(ibv_alloc_pd(verbs), nullptr);
}

}  // namespace probe
