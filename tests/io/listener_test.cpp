#include "io/listener.h"

#include <netinet/in.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/io/fixture.h"

namespace acmd {
namespace {

class Listening : public IoTest {
 protected:
  void serve(Result<ListeningSocket> socket) {
    ASSERT_TRUE(socket) << socket.error();
    listener.emplace(loop, log, quota, std::move(*socket),
                     [this](Connection connection) { accepted.push_back(std::move(connection)); });
  }
  Result<ListeningSocket> listen(SocketType type = SocketType::stream) {
    return listen_unix(name, type, 0660);
  }

  std::string name = path("socket");
  Log log{loop.scheduler(), [](Severity, std::string_view) {}};
  ConnectionQuota quota{16};
  std::vector<Connection> accepted;
  std::optional<Listener> listener;
};

TEST_F(Listening, KnowsWhoConnects) {
  serve(listen(SocketType::seqpacket));
  const Fd client = connect_to(name, SOCK_SEQPACKET);
  run_until([&] { return !accepted.empty(); });
  EXPECT_EQ(accepted[0].peer.requester, Requester::user(::geteuid()));
  EXPECT_EQ(accepted[0].peer.pid, ::getpid());
  EXPECT_TRUE(accepted[0].peer.privileged());
  EXPECT_EQ(local_path(accepted[0].fd.get()), name);
}

TEST_F(Listening, ATcpClientIsNobody) {
  serve(listen_tcp("127.0.0.1", 0));
  const uint16_t port = local_port(listener->fd());
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const Fd client{::socket(AF_INET, SOCK_STREAM, 0)};
  ASSERT_EQ(::connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  run_until([&] { return !accepted.empty(); });
  EXPECT_EQ(accepted[0].peer.requester.kind, Requester::Kind::tcp_client);
  EXPECT_FALSE(accepted[0].peer.privileged());
  EXPECT_TRUE(fails_with(listen_tcp("127.0.0.1", port), "in use"));
}

TEST_F(Listening, SetsTheModeAndRemovesItsSocket) {
  serve(listen());
  EXPECT_EQ(std::filesystem::status(name).permissions(), std::filesystem::perms{0660});
  listener.reset();
  EXPECT_FALSE(std::filesystem::exists(name));
}

TEST_F(Listening, LeavesALiveSocketAloneAndReplacesAStaleOne) {
  for (const SocketType type : {SocketType::stream, SocketType::seqpacket}) {
    auto first = listen(type);
    ASSERT_TRUE(first);
    EXPECT_TRUE(fails_with(listen(), "another daemon answers"));
    first->fd = {};
    EXPECT_TRUE(listen());
  }
}

TEST_F(Listening, ReplacesALinkButNoFile) {
  std::filesystem::create_symlink(path("nowhere"), name);
  EXPECT_TRUE(listen());
  std::ofstream{name} << "text";
  EXPECT_TRUE(fails_with(listen(), "not a socket"));
  EXPECT_TRUE(fails_with(listen_unix(path(std::string(120, 'x')), SocketType::stream, 0600), "too long"));
}

TEST_F(Listening, WaitsWhileThereIsNoDescriptor) {
  serve(listen());
  const Fd client = connect_to(name);
  run_until([&] { return accepted.size() == 1; });
  const Fd second = connect_to(name);
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  const TimePoint start = Clock::now();
  ::setrlimit(RLIMIT_NOFILE, &none);
  run_for(20ms);
  ::setrlimit(RLIMIT_NOFILE, &before);
  run_until([&] { return accepted.size() == 2; });
  const auto intervals = static_cast<uint64_t>((Clock::now() - start) / Listener::kRetryInterval);
  EXPECT_LE(quota.drops()[ConnectionDrop::no_descriptor], intervals + 1);
}

// Takes all that it gets, and returns how many of those are served.
size_t hoard(ConnectionQuota& quota, uint32_t uid, std::vector<ConnectionQuota::Share>& shares) {
  size_t served = 0;
  while (auto share = quota.admit(Requester::user(uid))) {
    served += share->over_limit() ? 0U : 1U;
    shares.push_back(std::move(*share));
  }
  return served;
}

TEST(Quota, EachUserLeavesSomeForTheNext) {
  ConnectionQuota quota{ConnectionQuota::kReserve + 6400};
  std::vector<ConnectionQuota::Share> shares;
  EXPECT_EQ(hoard(quota, 1, shares), 4800U);
  EXPECT_EQ(quota.connections(), 5600U);
  EXPECT_EQ(hoard(quota, 2, shares), 600U);
  EXPECT_EQ(hoard(quota, 3, shares), 75U);
  EXPECT_FALSE(shares.front().over_limit());
  shares.clear();
  EXPECT_EQ(quota.connections(), 0U);
}

TEST(Quota, ASurplusConnectionIsServedOnceOthersClose) {
  ConnectionQuota quota{1000};
  std::vector<ConnectionQuota::Share> shares;
  hoard(quota, 1, shares);
  ConnectionQuota::Share last = std::move(shares.back());
  EXPECT_TRUE(last.over_limit());
  shares.clear();
  EXPECT_FALSE(last.over_limit());
}

}  // namespace
}  // namespace acmd
