// Plays the kernel to a daemon that has tests/kernel/netlink_stand_in.c preloaded, or plays the least that a
// daemon can do.
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "base/fd.h"
#include "base/number.h"
#include "base/time.h"
#include "ib/ids.h"

namespace acmd {
namespace {

constexpr const char* kUsage = R"(Usage: bench_kernel ask OPEN REQUESTS DEVICE SGID DGID...
       bench_kernel job OPEN LOCK DEVICE SGID DGID...
       bench_kernel echo

ask    goes round the destinations as rdma_cm would, with OPEN requests under way until
       REQUESTS are answered. Prints the rate as JSON. A refusal is an error.
job    takes the lock on the file LOCK, asks for each destination once, and lets the
       lock go. Prints the monotonic time at which it is done and how many requests were
       refused, and ends with its input.
echo   sends each request back: epoll_wait(), recv(), sendto().
)";

constexpr sockaddr_nl kKernelsAddress{.nl_family = AF_NETLINK, .nl_pid = 0x7FFFFF00};
constexpr sockaddr_nl kDaemonsGroup{.nl_family = AF_NETLINK, .nl_groups = 1U << (RDMA_NL_GROUP_LS - 1)};
constexpr timeval kTimeout{.tv_sec = 60};

Fd netlink_socket_at(const sockaddr_nl& address) {
  Fd made{::socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK)};
  if (!made || ::bind(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "netlink");
  }
  return made;
}

void send_to(const Fd& socket, const sockaddr_nl& address, Bytes message) {
  ::sendto(socket.get(), message.data(), message.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           sizeof address);
}

std::vector<uint8_t> path_request(const std::string& device, Gid source, Gid destination) {
  std::vector<uint8_t> message(sizeof(nlmsghdr));
  const auto append = [&](const auto& value) {
    const size_t at = message.size();
    message.resize(at + NLMSG_ALIGN(sizeof value));
    std::memcpy(&message[at], &value, sizeof value);
  };
  const auto attribute = [&](int type, const auto& value) {
    append(nlattr{sizeof(nlattr) + sizeof value, static_cast<uint16_t>(type | RDMA_NLA_F_MANDATORY)});
    append(value);
  };
  const auto wire = [](Gid gid) {
    std::array<uint8_t, Gid::kSize> bytes{};
    gid.store(bytes);
    return bytes;
  };
  rdma_ls_resolve_header port{.port_num = 1, .path_use = LS_RESOLVE_PATH_USE_ALL};
  device.copy(reinterpret_cast<char*>(port.device_name), sizeof port.device_name - 1);
  append(port);
  attribute(LS_NLA_TYPE_SERVICE_ID, uint64_t{0x1061144});
  attribute(LS_NLA_TYPE_DGID, wire(destination));
  attribute(LS_NLA_TYPE_SGID, wire(source));
  attribute(LS_NLA_TYPE_PKEY, kDefaultPKey.value);
  attribute(LS_NLA_TYPE_QOS_CLASS, uint16_t{0});
  const nlmsghdr header{static_cast<uint32_t>(message.size()),
                        RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE), NLM_F_REQUEST};
  std::memcpy(message.data(), &header, sizeof header);
  return message;
}

// Waits for one datagram, and returns how many replies it holds.
uint32_t take_replies(const Fd& socket, size_t& refused) {
  alignas(nlmsghdr) std::array<uint8_t, 32 << 10> buffer;
  const ssize_t size = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
  if (size < 0) throw std::system_error(errno, std::generic_category(), "no reply");
  uint32_t count = 0;
  for (size_t at = 0; at + sizeof(nlmsghdr) <= static_cast<size_t>(size);) {
    const auto& header = *reinterpret_cast<const nlmsghdr*>(&buffer[at]);
    if (header.nlmsg_len < sizeof header) throw std::runtime_error("a reply is cut off");
    if ((header.nlmsg_flags & RDMA_NL_LS_F_ERR) != 0) ++refused;
    if (RDMA_NL_GET_OP(header.nlmsg_type) == RDMA_NL_LS_OP_RESOLVE) ++count;  // Else it sets the time-out.
    at += header.nlmsg_len;
  }
  return count;
}

class Asker {
 public:
  // The words are OPEN, any other, DEVICE, SGID and the DGIDs.
  explicit Asker(std::span<char* const> words) : open_(parse_number<uint32_t>(words[0]).value()) {
    for (const char* const destination : words.subspan(4)) {
      requests_.push_back(
          path_request(words[2], Gid::parse(words[3]).value(), Gid::parse(destination).value()));
    }
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &kTimeout, sizeof kTimeout);
  }

  size_t destinations() const { return requests_.size(); }

  // Returns how many were refused.
  size_t ask(size_t total, const sockaddr_nl& daemon) const {
    size_t refused = 0;
    for (size_t asked = 0, answered = 0; answered < total; answered += take_replies(socket_, refused)) {
      for (; asked < total && asked - answered < open_; ++asked) {
        send_to(socket_, daemon, requests_[asked % requests_.size()]);
      }
    }
    return refused;
  }

 private:
  size_t open_;
  std::vector<std::vector<uint8_t>> requests_;
  Fd socket_ = netlink_socket_at(kKernelsAddress);
};

void ask(std::span<char* const> words) {
  const Asker asker{words};
  const uint32_t total = parse_number<uint32_t>(words[1]).value();
  const TimePoint start = Clock::now();
  if (asker.ask(total, kDaemonsGroup) != 0) throw std::runtime_error("a request was refused");
  fmt::print("{{\"rate\": {:.0f}}}\n", total / to_seconds(Clock::now() - start));
}

// For a message to the group, this machine's kernel walks the listeners of all the lab's hosts.
sockaddr_nl daemons_own_address() {
  std::ifstream sockets{"/proc/self/net/netlink"};
  for (std::string line; std::getline(sockets, line);) {
    std::string pointer;
    int protocol = 0;
    uint32_t port = 0;
    uint32_t groups = 0;
    std::istringstream{line} >> pointer >> protocol >> port >> std::hex >> groups;
    if (protocol == NETLINK_USERSOCK && groups == kDaemonsGroup.nl_groups)
      return {.nl_family = AF_NETLINK, .nl_pid = port};
  }
  throw std::runtime_error("no daemon listens");
}

void job(std::span<char* const> words) {
  const Asker asker{words};
  const sockaddr_nl daemon = daemons_own_address();
  const Fd lock{::open(words[1], O_RDONLY | O_CLOEXEC)};
  std::puts("ready");
  std::fflush(stdout);
  if (::flock(lock.get(), LOCK_EX) != 0) throw std::system_error(errno, std::generic_category(), words[1]);
  const size_t refused = asker.ask(asker.destinations(), daemon);
  fmt::print("done at {:.6f}, {} refused\n", to_seconds(Clock::now().time_since_epoch()), refused);
  ::flock(lock.get(), LOCK_UN);
  std::fflush(stdout);
  std::getchar();
}

[[noreturn]] void echo() {
  const Fd socket = netlink_socket_at(kDaemonsGroup);
  const Fd epoll{::epoll_create1(0)};
  epoll_event event{EPOLLIN};
  ::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, socket.get(), &event);
  std::puts("ready");
  std::fflush(stdout);
  for (std::array<uint8_t, 1024> buffer;;) {
    ::epoll_wait(epoll.get(), &event, 1, -1);
    const ssize_t size = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (size > 0) send_to(socket, kKernelsAddress, {buffer.data(), static_cast<size_t>(size)});
  }
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  const std::span words{argv, static_cast<size_t>(argc)};
  const std::string_view mode = words.size() > 1 ? words[1] : "";
  if (mode == "echo" && words.size() == 2) acmd::echo();
  if ((mode != "ask" && mode != "job") || words.size() < 7) {
    std::fputs(acmd::kUsage, stderr);
    return 2;
  }
  (mode == "ask" ? acmd::ask : acmd::job)(words.subspan(2));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_kernel: %s\n", error.what());
  return 1;
}
