#include "http/server.h"

#include <arpa/inet.h>

#include <deque>

#include "tests/io/fixture.h"

namespace acmd {
namespace {

class Http : public IoTest {
 protected:
  static constexpr size_t kLarge = 32 << 20;

  void start(HttpServer::Limits limits) {
    server_.emplace(
        loop, limits,
        [](std::string_view path) {
          return HttpResponse{200, path == "/large" ? std::string(kLarge, 'x') : std::string{path} + "!"};
        },
        [this](HttpDrop drop) { drops_.add(drop); });
    listener_.emplace(loop, log_, quota_, listen_tcp("127.0.0.1", 0).value(), [this](Connection connection) {
      server_.value().serve(std::move(connection));
      ++accepted_;
    });
  }

  // Returns once the server has taken or refused it.
  int connect() {
    const int fd = clients_.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
    const sockaddr_in address{AF_INET, htons(local_port(listener_.value().fd())), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    run_until([this] { return accepted_ == clients_.size(); });
    return fd;
  }

  static void send(int fd, std::string_view text) { ::send(fd, text.data(), text.size(), MSG_NOSIGNAL); }

  // Up to the end of a body, or of the connection.
  std::string ask(int fd, std::string_view request) {
    send(fd, request);
    std::string response;
    run_until([&] {
      std::array<char, 4096> block{};
      const ssize_t size = ::recv(fd, block.data(), block.size(), MSG_DONTWAIT);
      if (size > 0) response.append(block.data(), static_cast<size_t>(size));
      return size == 0 || (size < 0 && errno != EAGAIN) || response.ends_with('!');
    });
    return response;
  }
  bool served(int fd) { return ask(fd, "GET /a?b HTTP/1.1\r\nHost: x\r\n\r\n").ends_with("\r\n\r\n/a!"); }
  size_t connections() { return server_.value().connections(); }
  uint64_t drops(HttpDrop drop) { return drops_[drop]; }

  std::deque<Fd> clients_;

 private:
  Log log_{loop.scheduler(), [](Severity, std::string_view) {}};
  ConnectionQuota quota_{1024};
  Counters<HttpDrop> drops_;
  std::optional<HttpServer> server_;
  std::optional<Listener> listener_;
  size_t accepted_ = 0;
};

TEST_F(Http, AConnectionServesManyRequestsAndLeavesNoTimer) {
  start({.connections = 4, .timeout = 1h});
  const int fd = connect();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(served(fd));
  clients_.clear();
  run_until([this] { return connections() == 0; });
  EXPECT_EQ(loop.scheduler().running_timers(), 0U);
  EXPECT_EQ(drops(HttpDrop::malformed) + drops(HttpDrop::too_slow), 0U);
}

TEST_F(Http, SlowAndDeafClientsHoldUpNobodyAndMakeRoom) {
  start({.connections = 3, .timeout = 1h});
  const int slow = connect();
  send(slow, "GET /a");
  send(connect(), "GET /large HTTP/1.1\r\nHost: x\r\n\r\n");
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(served(connect()));
  run_until([this] { return connections() == 3; });
  EXPECT_EQ(drops(HttpDrop::too_slow), 2U);
  EXPECT_EQ(ask(slow, " HTTP/1.1\r\nHost: x\r\n\r\n"), "");
}

TEST_F(Http, ARequestThatTricklesInGetsNoMoreTime) {
  start({.connections = 3, .timeout = 50ms});
  const int fd = connect();
  send(fd, "GET /a");
  run_until([&] {
    send(fd, "a");
    return connections() == 0;
  });
  EXPECT_EQ(drops(HttpDrop::too_slow), 1U);
}

TEST_F(Http, OneAddressCannotTakeThePlacesOfOthers) {
  start({.connections = 2, .per_address = 2, .timeout = 1h});
  const int first = connect();
  connect();
  EXPECT_FALSE(served(connect()));
  EXPECT_TRUE(served(first));
}

TEST_F(Http, BadRequestsAreRefusedAndCounted) {
  start({.connections = 8, .timeout = 1h});
  EXPECT_TRUE(ask(connect(), "POST /a HTTP/1.1\r\nHost: x\r\n\r\n").starts_with("HTTP/1.1 405"));
  EXPECT_FALSE(ask(connect(), "hello\r\n\r\n").ends_with('!'));
  EXPECT_FALSE(ask(connect(), "GET /" + std::string(HttpServer::kMaxRequest, 'x')).ends_with('!'));
  connect();  // As a health check does.
  clients_.clear();
  run_until([this] { return connections() == 0; });
  EXPECT_EQ(drops(HttpDrop::malformed), 2U);
}

}  // namespace
}  // namespace acmd
