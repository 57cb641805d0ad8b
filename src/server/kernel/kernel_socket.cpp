#include "server/kernel/kernel_socket.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <array>

#include "protocol/netlink.h"

namespace acmd {
namespace {

// The kernel doubles this and charges each request about 1 KiB, so some 8,000 can wait. A storage client
// reconnects all its queues at once.
constexpr int kKernelReceiveBuffer = 4 << 20;
// A request has up to 160 bytes, and an error, which quotes our reply, fewer. A batch touches all its
// buffers.
constexpr size_t kLongestKernelDatagram = 320;
// Looking for a second request in vain costs a third as much as answering the first. So while they come one
// by one and with no longer pause than this, only one read in so many does.
constexpr Duration kLongestPause = 1ms;
constexpr unsigned kLoneReads = 8;

Result<Fd> new_rdma_netlink() {
  Fd made{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA)};
  if (!made && errno == EPROTONOSUPPORT) return fail("this kernel has no NETLINK_RDMA");
  if (!made) return fail_errno("cannot open a NETLINK_RDMA socket");
  return made;
}

// One can listen without being heard, and the kernel would then wait out its time-out for each path. It
// objects to a message within the call that sends it. That takes a socket in which no request is waiting.
Result<> check_that_kernel_hears_us() {
  const auto probe = new_rdma_netlink();
  if (!probe) return tl::unexpected(probe.error());
  if (!send_to_kernel(probe->get(), kernel::encode_probe()))
    return fail_errno("cannot write to NETLINK_RDMA");
  std::array<uint8_t, kLongestKernelDatagram> buffer;
  const ssize_t size = recv(probe->get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  Bytes datagram{buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
  const kernel::Message message = kernel::take_message(datagram);
  const auto* const verdict = std::get_if<kernel::Acknowledgement>(&message);
  switch (verdict != nullptr ? verdict->error : 0) {
    case 0: return {};
    case EPERM: return fail("answering it needs CAP_NET_ADMIN");
    case EINVAL: return fail("it asks only in the host's own network namespace");
    default: return fail("it rejects our messages: {}", std::strerror(verdict->error));
  }
}

}  // namespace

bool send_to_kernel(int socket, Bytes messages) {
  const sockaddr_nl kernel{.nl_family = AF_NETLINK};
  return sendto(socket, messages.data(), messages.size(), MSG_DONTWAIT,
                reinterpret_cast<const sockaddr*>(&kernel), sizeof(kernel)) >= 0;
}

void stop_listening_to_kernel(int socket) {
  const int group = RDMA_NL_GROUP_LS;
  setsockopt(socket, SOL_NETLINK, NETLINK_DROP_MEMBERSHIP, &group, sizeof group);
}

struct KernelSocket::Batch {
  Batch() {
    for (size_t i = 0; i < kBatch; ++i) {
      places[i] = {buffers[i].data(), buffers[i].size()};
      headers[i] = {{.msg_name = &senders[i],
                     .msg_namelen = sizeof(sockaddr_nl),
                     .msg_iov = &places[i],
                     .msg_iovlen = 1}};
    }
  }

  // Both return how many datagrams they have read, and give the whole length of one that is cut off.
  int read_all(int fd) { return recvmmsg(fd, headers.data(), kBatch, MSG_DONTWAIT | MSG_TRUNC, nullptr); }
  int read_one(int fd) {
    const ssize_t size =
        recvfrom(fd, buffers[0].data(), kLongestKernelDatagram, MSG_DONTWAIT | MSG_TRUNC,
                 reinterpret_cast<sockaddr*>(senders.data()), &headers[0].msg_hdr.msg_namelen);
    headers[0].msg_len = static_cast<unsigned>(size);
    return size < 0 ? -1 : 1;
  }

  TimePoint lone_until;
  unsigned lone_reads = 0;
  std::array<mmsghdr, kBatch> headers;
  std::array<iovec, kBatch> places;
  std::array<sockaddr_nl, kBatch> senders;
  std::array<Received, kBatch> received;
  std::array<std::array<uint8_t, kLongestKernelDatagram>, kBatch> buffers;
};

KernelSocket::KernelSocket(Fd socket) : socket_(std::move(socket)), batch_(std::make_unique<Batch>()) {}
KernelSocket::KernelSocket(KernelSocket&& other) noexcept = default;
KernelSocket& KernelSocket::operator=(KernelSocket&& other) noexcept = default;
KernelSocket::~KernelSocket() = default;

bool KernelSocket::would_be_heard() { return check_that_kernel_hears_us().has_value(); }

Result<KernelSocket> KernelSocket::open(Fd inherited) {
  if (const auto heard = check_that_kernel_hears_us(); !heard) return tl::unexpected(heard.error());
  Fd listener = std::move(inherited);
  if (!listener) {
    auto made = new_rdma_netlink();
    if (!made) return tl::unexpected(made.error());
    listener = std::move(*made);
    const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = 1U << (RDMA_NL_GROUP_LS - 1)};
    if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&group), sizeof(group)) != 0) {
      return fail_errno("cannot listen to NETLINK_RDMA, which needs CAP_NET_ADMIN");
    }
  }
  // systemd::inherit() has taken systemd's socket out of the group.
  const int group = RDMA_NL_GROUP_LS;
  if (setsockopt(listener.get(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group) != 0) {
    return fail_errno("cannot listen to NETLINK_RDMA");
  }
  setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUFFORCE, &kKernelReceiveBuffer, sizeof(kKernelReceiveBuffer));
  return KernelSocket{std::move(listener)};
}

std::span<const KernelSocket::Received> KernelSocket::receive(TimePoint now) {
  using enum Received::Kind;
  Batch& batch = *batch_;
  const bool lone = now < batch.lone_until && ++batch.lone_reads % kLoneReads != 0;
  const int count = lone ? batch.read_one(fd()) : batch.read_all(fd());
  batch.lone_until = count == 1 ? now + kLongestPause : TimePoint{};
  if (count < 0) {
    batch.received[0] = {overflow};
    return std::span{batch.received}.first(errno == ENOBUFS ? 1 : 0);
  }
  for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
    // The port ID in a message's own header is whatever its sender likes.
    if (batch.senders[i].nl_family != AF_NETLINK || batch.senders[i].nl_pid != 0) {
      batch.received[i] = {from_user};
    } else if (batch.headers[i].msg_len > kLongestKernelDatagram) {
      batch.received[i] = {too_long};
    } else {
      batch.received[i] = {from_kernel, {batch.buffers[i].data(), batch.headers[i].msg_len}};
    }
  }
  return std::span{batch.received}.first(static_cast<size_t>(count));
}

bool KernelSocket::send(Bytes messages) const { return send_to_kernel(fd(), messages); }

}  // namespace acmd
