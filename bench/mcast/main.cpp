// Times multicast joins and leaves, through acmd or straight to the SA. bench/mcast.py drives it.
#include <infiniband/umad.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <stdexcept>

#include "base/fd.h"
#include "base/number.h"
#include "ib/mad.h"
#include "ib/member.h"
#include "io/quota.h"
#include "protocol/client.h"

namespace acmd {
namespace {

constexpr const char* kUsage = R"(Usage: bench_mcast shared MEMBERS GROUPS
       bench_mcast direct MEMBERS GROUPS DEVICE PORT_GID SM_LID
       bench_mcast round-trips COUNT DESTINATION
Prints JSON. In the first two, all members join and then all leave, with 32 requests open at a time.
The third times joins that acmd answers by itself, and cache hits, in turns.
)";

constexpr size_t kOpenRequests = 32;
constexpr int kTimeoutMs = 30'000;

using Packet = std::vector<uint8_t>;

void check(bool ok, std::string_view what) {
  if (!ok) throw std::runtime_error(fmt::format("{}: {}", what, std::strerror(errno)));
}

Packet member_request(SaMethod method, size_t group, Gid port_gid, uint64_t transaction) {
  const MemberRecord record{.mgid = {0xFF15000000000000, Guid{group + 1}},
                            .port_gid = port_gid,
                            .qkey = 1,
                            .pkey = kDefaultPKey,
                            .join_state = kFullMember};
  std::array<uint8_t, MemberRecord::kSize> payload{};
  record.store(payload);
  return SaMessage::encode(
      {.method = method,
       .transaction = transaction,
       .attribute = SaAttribute::member_record,
       .mask = method == SaMethod::set ? member_mask::kCreate : member_mask::kMembership},
      payload);
}

bool succeeded(Bytes mad) { return SaMessage::parse(mad).value().header.status == SaStatus::ok; }

class Connection {
 public:
  Connection(std::string_view path, int type) : fd_(::socket(AF_UNIX, type, 0)) {
    sockaddr_un address{AF_UNIX};
    path.copy(address.sun_path, path.size());
    check(::connect(fd_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, path);
  }
  static Connection member() { return {"/run/acmd/mcast.sock", SOCK_SEQPACKET}; }

  void send(Bytes packet) { check(::send(fd_.get(), packet.data(), packet.size(), 0) > 0, "send"); }
  Bytes receive() {
    const ssize_t size = ::recv(fd_.get(), buffer_.data(), buffer_.size(), 0);
    check(size > 0, "recv");
    return {buffer_.data(), static_cast<size_t>(size)};
  }

 private:
  Fd fd_;
  std::array<uint8_t, 512> buffer_{};
};

// `send(method, member)` asks, and `receive(member)` waits for an answer and says whether it is a success.
void join_and_leave(size_t members, auto&& send, auto&& receive) {
  for (const SaMethod method : {SaMethod::set, SaMethod::remove}) {
    size_t refused = 0;
    const TimePoint start = Clock::now();
    for (size_t sent = 0, answered = 0; answered < members; ++answered) {
      while (sent < members && sent < answered + kOpenRequests) send(method, sent++);
      if (!receive(answered)) ++refused;
    }
    fmt::print(R"({{"seconds": {:.6f}, "refused": {}}})"
               "\n",
               to_seconds(Clock::now() - start), refused);
  }
}

void shared(size_t members, size_t groups) {
  raise_descriptor_limit();
  std::vector<Connection> connections;
  while (connections.size() < members) connections.push_back(Connection::member());
  // A refused leave shows that the daemon has accepted them all.
  connections.back().send(member_request(SaMethod::remove, 0, {}, 0));
  connections.back().receive();
  join_and_leave(
      members,
      [&](SaMethod method, size_t i) { connections[i].send(member_request(method, i % groups, {}, i)); },
      [&](size_t i) { return succeeded(connections[i].receive()); });
}

// All members share one agent, which spares them the cost of opening the port.
void direct(size_t members, size_t groups, const char* device, Gid port_gid, Lid sm_lid) {
  check(::umad_init() == 0, "umad_init");
  const int port = ::umad_open_port(device, 1);
  check(port >= 0, device);
  const int agent =
      ::umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, nullptr);
  check(agent >= 0, "umad_register");
  Packet buffer(::umad_size() + SaMessage::kMadSize);
  const MutableBytes mad = MutableBytes{buffer}.last(SaMessage::kMadSize);
  uint64_t transaction = 0;
  join_and_leave(
      members,
      [&](SaMethod method, size_t i) {
        std::ranges::fill(buffer, 0);
        ::umad_set_addr(buffer.data(), sm_lid.value, 1, 0, static_cast<int>(kManagementQKey));
        store_bytes(mad, 0, member_request(method, i % groups, port_gid, ++transaction));
        check(::umad_send(port, agent, buffer.data(), SaMessage::kMadSize, kTimeoutMs, 0) == 0, "umad_send");
      },
      [&](size_t) {
        int size = SaMessage::kMadSize;
        check(
            ::umad_recv(port, buffer.data(), &size, 2 * kTimeoutMs) >= 0 && ::umad_status(buffer.data()) == 0,
            "umad_recv");
        return succeeded(mad);
      });
  ::umad_close_port(port);
}

void round_trips(size_t count, const Address& destination) {
  constexpr size_t kStatusAt = 2;
  constexpr size_t kTurn = 100;
  Connection holder = Connection::member();
  Connection member = Connection::member();
  Connection client{"/run/ibacm-unix.sock", SOCK_STREAM};
  const Packet join = member_request(SaMethod::set, 0, {}, 1);
  const Packet leave = member_request(SaMethod::remove, 0, {}, 2);
  const Packet resolve = acm::encode_request(0, acm::ResolveRequest{.destination = destination});
  const auto ask = [](Connection& connection, const Packet& packet) {
    connection.send(packet);
    return connection.receive();
  };
  check(succeeded(ask(holder, join)) && ask(client, resolve)[kStatusAt] == 0, "the first requests");

  Duration local{};
  Duration hits{};
  size_t done = 0;
  for (; done < count; done += kTurn) {
    const TimePoint start = Clock::now();
    for (size_t i = 0; i < kTurn; ++i)
      check(succeeded(ask(member, i % 2 == 0 ? join : leave)), "a local answer");
    const TimePoint middle = Clock::now();
    for (size_t i = 0; i < kTurn; ++i) check(ask(client, resolve)[kStatusAt] == 0, "a hit");
    local += middle - start;
    hits += Clock::now() - middle;
  }
  const auto each = [done](Duration total) { return to_seconds(total) * 1e6 / static_cast<double>(done); };
  fmt::print(R"({{"local_us": {:.3f}, "hit_us": {:.3f}}})"
             "\n",
             each(local), each(hits));
}

bool run(const std::vector<std::string>& words) {
  const auto number = [&](size_t i) {
    return std::max(parse_number<size_t>(words.at(i)).value(), size_t{1});
  };
  if (words.size() == 3 && words[0] == "shared") {
    shared(number(1), number(2));
  } else if (words.size() == 6 && words[0] == "direct") {
    direct(number(1), number(2), words[3].c_str(), Gid::parse(words[4]).value(),
           Lid::parse(words[5]).value());
  } else if (words.size() == 3 && words[0] == "round-trips") {
    round_trips(number(1), Address::parse(words[2]).value());
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  if (acmd::run({argv + 1, argv + argc})) return 0;
  std::fputs(acmd::kUsage, stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_mcast: %s\n", error.what());
  return 2;
}
