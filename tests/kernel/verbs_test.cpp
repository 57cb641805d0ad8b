#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <filesystem>
#include <vector>

#include "base/fd.h"
#include "fabric/adapters.h"
#include "fabric/ud_link.h"
#include "tests/kernel/soft_roce.h"

namespace {
ibv_qp* newest_queue_pair = nullptr;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for a wrapped function.
extern "C" ibv_qp* __real_ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes);
extern "C" ibv_qp* __wrap_ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  return newest_queue_pair = __real_ibv_create_qp(domain, attributes);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace acmd {
namespace {

constexpr Gid kGroup{0xFF154001FFFF0003, {0x0400000000000000}};

std::vector<uint8_t> numbered(unsigned number) {
  std::vector<uint8_t> message(kMaxDatagram, static_cast<uint8_t>(number));
  store_be<uint32_t>(message, 0, number);
  return message;
}

// Puts a capability aside for as long as it lives.
class WithoutCapability {
 public:
  explicit WithoutCapability(int capability) {
    syscall(SYS_capget, &header_, before_.data());
    auto fewer = before_;
    fewer[0].effective &= ~(1U << capability);
    syscall(SYS_capset, &header_, fewer.data());
  }
  ~WithoutCapability() { syscall(SYS_capset, &header_, before_.data()); }

 private:
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> before_{};
};

class Verbs : public SoftRoce {
 protected:
  struct End {
    std::vector<std::vector<uint8_t>> received;
    PeerSender last_sender;
    std::unique_ptr<PeerLink> link;
    ibv_qp* queue_pair = nullptr;
  };

  std::unique_ptr<End> open_end(const PeerLink::Settings& settings = {}) {
    auto end = std::make_unique<End>();
    end->link = open_ud_link(context(), device, 1, settings,
                             [end = end.get()](Bytes message, const PeerSender& from) {
                               end->received.emplace_back(message.begin(), message.end());
                               end->last_sender = from;
                             });
    end->link->when_settled([](const Result<>& outcome) { EXPECT_TRUE(outcome) << outcome.error(); });
    settle();
    end->queue_pair = newest_queue_pair;
    return end;
  }

  std::string refusal() {
    const auto link = open_ud_link(context(), device, 1, {}, {});
    std::string error;
    link->when_settled([&](const Result<>& outcome) { error = outcome ? "" : outcome.error(); });
    settle();
    return error;
  }

  PeerRoute route_to(const End& end) const {
    return {.gid = own_gid(), .queue_pair = end.queue_pair->qp_num, .hop_limit = 1};
  }

  // On Ethernet the IP stack stands where the SA would: it must know of the group too.
  static Fd join_group_on_link() {
    Fd member{socket(AF_INET6, SOCK_DGRAM, 0)};
    ipv6_mreq request{.ipv6mr_interface = if_nametoindex("d0")};
    kGroup.store(request.ipv6mr_multiaddr.s6_addr);
    EXPECT_EQ(setsockopt(member.get(), IPPROTO_IPV6, IPV6_JOIN_GROUP, &request, sizeof(request)), 0);
    return member;
  }

  const PeerRoute to_group{.gid = kGroup, .hop_limit = 1};
};

TEST_F(Verbs, ListsAnEthernetPortAsSuch) {
  const auto ports = list_ports();
  ASSERT_TRUE(ports) << ports.error();
  ASSERT_EQ(ports->size(), 1U);
  EXPECT_EQ(ports->front().id, (PortId{"rxe0", 1}));
  EXPECT_EQ(ports->front().state, PortState::active);
  EXPECT_FALSE(ports->front().infiniband);
}

TEST_F(Verbs, ReadsADeviceThatWasRenamedAfterItWasFirstSeen) {
  EXPECT_EQ(device->read_pkey(1, 0), kDefaultPKey);
  shell("rdma dev set rxe0 name ibp1s0");
  EXPECT_EQ(device->read_pkey(1, 0), kDefaultPKey);
  const auto renamed = Device::open(DeviceList::get().value().devices().front());
  EXPECT_EQ(renamed.value().name(), "ibp1s0");
  EXPECT_EQ(renamed->read_pkey(1, 0), kDefaultPKey);
  shell("rdma dev set ibp1s0 name rxe0");
}

TEST_F(Verbs, RepliesToTheSenderOfAUnicast) {
  const auto asker = open_end();
  const auto owner = open_end();
  asker->link->send(route_to(*owner), numbered(1));
  ASSERT_TRUE(eventually([&] { return !owner->received.empty(); }));
  EXPECT_EQ(owner->received.front(), numbered(1));

  const PeerSender from = owner->last_sender;
  EXPECT_EQ(from.gid, own_gid());
  owner->link->send({.gid = from.gid, .queue_pair = from.queue_pair, .hop_limit = 1}, numbered(2));
  ASSERT_TRUE(eventually([&] { return !asker->received.empty(); }));
  EXPECT_EQ(asker->received.front(), numbered(2));
}

TEST_F(Verbs, SendsABurstInOrderThroughShallowQueues) {
  const auto sender = open_end({.send_depth = 3});
  const auto receiver = open_end({.recv_depth = 100});
  std::vector<std::vector<uint8_t>> sent;
  for (unsigned i = 0; i < 300; ++i) sender->link->send(route_to(*receiver), sent.emplace_back(numbered(i)));
  ASSERT_TRUE(eventually([&] { return receiver->received.size() == sent.size(); }));
  EXPECT_EQ(receiver->received, sent);
}

TEST_F(Verbs, ReadsMoreCompletionsThanOneTurnTakes) {
  const auto sender = open_end({.send_depth = 200});
  const auto receiver = open_end();
  for (unsigned i = 0; i < 200; ++i) sender->link->send(route_to(*receiver), numbered(i));
  EXPECT_TRUE(eventually([&] { return receiver->received.size() == 200; }));
}

TEST_F(Verbs, DropsWhatItsWaitingRoomCannotHold) {
  const auto end = open_end();
  for (size_t i = 0; i < 1 + kMaxWaitingDatagrams + 5; ++i) end->link->send(route_to(*end), numbered(0));
  EXPECT_EQ(drops[FabricDrop::peer_queue_full], 5U);
}

TEST_F(Verbs, GetsMulticastsOnlyWhileAttached) {
  const Fd member = join_group_on_link();
  const auto sender = open_end();
  const auto listener = open_end();
  sender->link->attach(kGroup, {});
  listener->link->attach(kGroup, {});
  settle();
  sender->link->send(to_group, numbered(1));
  ASSERT_TRUE(eventually([&] { return sender->received.size() == 1 && listener->received.size() == 1; }));

  listener->link->detach(kGroup, {});
  settle();
  sender->link->send(to_group, numbered(2));
  sender->link->send(route_to(*listener), numbered(3));
  ASSERT_TRUE(eventually([&] { return sender->received.size() == 2 && listener->received.size() >= 2; }));
  EXPECT_EQ(listener->received, (std::vector{numbered(1), numbered(3)}));
}

TEST_F(Verbs, RecoversFromTheErrorStateWithItsNumberAndGroups) {
  const Fd member = join_group_on_link();
  const auto sender = open_end();
  const auto victim = open_end({.recv_depth = 8});
  const PeerRoute to_victim = route_to(*victim);
  victim->link->attach(kGroup, {});
  settle();
  ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
  ASSERT_EQ(ibv_modify_qp(victim->queue_pair, &error, IBV_QP_STATE), 0);
  ASSERT_TRUE(eventually([&] { return has_logged("restarting the queue pair"); }));

  victim->link->send(route_to(*sender), numbered(1));
  ASSERT_TRUE(eventually([&] { return sender->received.size() == 1; }));
  sender->link->send(to_victim, numbered(2));
  sender->link->send(to_group, numbered(3));
  EXPECT_TRUE(eventually([&] { return victim->received.size() == 2; }));
  EXPECT_EQ(failure, "");
}

TEST_F(Verbs, LeavesNothingBehindWhileAttachedAndSending) {
  const std::string before = shell("rdma resource show");
  auto end = open_end({.send_depth = 4});
  end->link->attach(kGroup, {});
  end->link->send(route_to(*end), numbered(0));
  ASSERT_TRUE(eventually([&] { return !end->received.empty(); }));
  for (unsigned i = 0; i < 10; ++i) end->link->send(route_to(*end), numbered(i));
  EXPECT_NE(shell("rdma resource show"), before);
  end.reset();
  settle();
  EXPECT_EQ(shell("rdma resource show"), before);
}

// For a moment during a device's removal, the kernel refuses to detach a queue pair, and also to destroy one
// that is attached. A group that the link does not know of has the same effect.
TEST_F(Verbs, ClosesItsDescriptorAlthoughItsQueuePairCannotBeDestroyed) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  const auto descriptors_left = [&] {
    const auto before = descriptors();
    auto end = open_end();
    ibv_gid group{};
    kGroup.store(group.raw);
    if (ibv_attach_mcast(end->queue_pair, &group, 0) != 0) std::abort();
    end.reset();
    settle();
    return static_cast<int>(descriptors() - before);
  };
  // In a process of its own, since Soft-RoCE cannot be removed while the queues are mapped.
  const pid_t child = fork();
  if (child == 0) std::_Exit(descriptors_left());
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(Verbs, LowersDepthsToTheAdaptersLimits) {
  const auto end = open_end({.recv_depth = 1U << 30});
  EXPECT_TRUE(has_logged("to fit the adapter"));
  end->link->send(route_to(*end), numbered(1));
  EXPECT_TRUE(eventually([&] { return !end->received.empty(); }));
}

TEST_F(Verbs, NamesTheCapabilityForTheQKey) {
  const WithoutCapability without{CAP_NET_RAW};
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "CAP_NET_RAW", refusal());
}

TEST_F(Verbs, NamesTheLimitOnLockedMemory) {
  const WithoutCapability without{CAP_IPC_LOCK};
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  for (const rlim_t bytes : {0UL, 65536UL}) {
    const rlimit small{bytes, before.rlim_max};
    setrlimit(RLIMIT_MEMLOCK, &small);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "ulimit -l", refusal());
  }
  setrlimit(RLIMIT_MEMLOCK, &before);
}

}  // namespace
}  // namespace acmd
