// The socket itself. test_real_path_requests.py has the requests that come through it.
#include "protocol/netlink.h"

#include <linux/capability.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <thread>

#include "server/kernel/kernel_socket.h"
#include "tests/kernel/soft_roce.h"

namespace acmd {
namespace {

using Kind = KernelSocket::Received::Kind;

class Netlink : public SoftRoce {
 protected:
  KernelSocket::Received next() {
    std::span<const KernelSocket::Received> batch;
    EXPECT_TRUE(eventually([&] { return !(batch = listener.receive(Clock::now())).empty(); }));
    return batch.empty() ? KernelSocket::Received{} : batch.front();
  }

  template <class Expected>
  Expected next_message() {
    Bytes datagram = next().datagram;
    return std::get<Expected>(kernel::take_message(datagram));
  }

  KernelSocket listener = KernelSocket::open().value();
  // The kernel objects to this one.
  const kernel::Reply unknown = kernel::encode_refusal({RDMA_NL_GET_TYPE(RDMA_NL_LS, 99), 1});
};

// Both the capabilities and the network namespace are a thread's own.
std::string refusal_after(const std::function<void()>& confine) {
  std::string refusal;
  std::thread{[&] {
    confine();
    const auto opened = KernelSocket::open();
    refusal = opened ? "" : opened.error();
  }}.join();
  return refusal;
}

TEST_F(Netlink, DoesNotListenWhereTheKernelWouldNotHear) {
  EXPECT_EQ(refusal_after([] {}), "");
  EXPECT_EQ(refusal_after([] { unshare(CLONE_NEWNET); }), "it asks only in the host's own network namespace");
  const auto drop_capabilities = [] {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    syscall(SYS_capset, &header, none.data());
  };
  EXPECT_EQ(refusal_after(drop_capabilities), "answering it needs CAP_NET_ADMIN");
}

TEST_F(Netlink, TheKernelReadsEveryReplyOfADatagramAndFindsNoFault) {
  const kernel::RequestId id{RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE), 1};
  std::vector<uint8_t> datagram;
  for (const kernel::Reply& reply :
       {kernel::encode_path_reply(id, {}, true), kernel::encode_refusal(id), unknown}) {
    const Bytes bytes = reply;
    datagram.insert(datagram.end(), bytes.begin(), bytes.end());
  }
  ASSERT_TRUE(listener.send(datagram));
  const auto objections = listener.receive(Clock::now());
  ASSERT_EQ(objections.size(), 1U);
  Bytes objection = objections.front().datagram;
  EXPECT_EQ(std::get<kernel::Acknowledgement>(kernel::take_message(objection)).error, EINVAL);
}

TEST_F(Netlink, RefusesASenderInUserSpace) {
  const Fd user{socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA)};
  const nlmsghdr request{sizeof(nlmsghdr), RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE), NLM_F_REQUEST,
                         1, 0};
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = 1U << (RDMA_NL_GROUP_LS - 1)};
  ASSERT_GT(sendto(user.get(), &request, sizeof(request), 0, reinterpret_cast<const sockaddr*>(&group),
                   sizeof(group)),
            0);
  const auto received = next();
  EXPECT_EQ(received.kind, Kind::from_user);
  EXPECT_TRUE(received.datagram.empty());
}

TEST_F(Netlink, SurvivesAnOverflow) {
  const int tiny = 1;
  setsockopt(listener.fd(), SOL_SOCKET, SO_RCVBUF, &tiny, sizeof(tiny));
  for (int i = 0; i < 50; ++i) listener.send(unknown);
  EXPECT_EQ(next().kind, Kind::overflow);
  while (!listener.receive(Clock::now()).empty()) {
  }
  ASSERT_TRUE(listener.send(unknown));
  EXPECT_EQ(next_message<kernel::Acknowledgement>().error, EINVAL);
}

}  // namespace
}  // namespace acmd
