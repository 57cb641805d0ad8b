#include "io/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <limits>
#include <memory>

#include "base/connect.h"
#include "base/text.h"

namespace acmd {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
// The kernel cuts this down to net.core.somaxconn. All ranks of a job connect at once.
constexpr int kBacklog = std::numeric_limits<uint16_t>::max();

union SocketAddress {
  sockaddr_storage storage;
  sockaddr any;
  sockaddr_un local;
  sockaddr_in ipv4;
  sockaddr_in6 ipv6;
};

Result<SocketAddress> unix_address(const std::string& path) {
  SocketAddress address{};
  address.local.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.local.sun_path) {
    return fail("{} is too long for a socket: the limit is {} bytes", printable(path),
                sizeof address.local.sun_path - 1);
  }
  path.copy(address.local.sun_path, path.size());
  return address;
}

SocketAddress local_address(int socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  ::getsockname(socket, &address.any, &size);
  return address;
}

}  // namespace

Result<> remove_stale_socket(const std::string& path) {
  const auto address = unix_address(path);
  if (!address) return tl::unexpected(address.error());
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return {};
  if (!S_ISSOCK(status.st_mode) && !S_ISLNK(status.st_mode)) {
    return fail("{} is in the way: it is not a socket", printable(path));
  }
  const auto probe = connect_unix(path, SOCK_STREAM);
  // The two errors are a full queue, and a listener of another type.
  if (probe || probe.error() == EAGAIN || probe.error() == EPROTOTYPE) {
    return fail("another daemon answers on {}", printable(path));
  }
  if (probe.error() != ECONNREFUSED && probe.error() != ENOENT) {
    return fail("cannot probe {}: {}", printable(path), std::strerror(probe.error()));
  }
  if (::unlink(path.c_str()) != 0) return fail_errno("cannot remove {}", printable(path));
  return {};
}

Result<ListeningSocket> listen_unix(const std::string& path, SocketType type, mode_t mode) {
  const auto address = remove_stale_socket(path).and_then([&] { return unix_address(path); });
  if (!address) return tl::unexpected(address.error());
  Fd fd{::socket(AF_UNIX, (type == SocketType::stream ? SOCK_STREAM : SOCK_SEQPACKET) | kSocketFlags, 0)};
  if (!fd) return fail_errno("cannot listen on {}", printable(path));
  // A later chmod() would go by name, and so could follow a link.
  const mode_t mask = ::umask(~mode & 0777);
  const int bound = ::bind(fd.get(), &address->any, sizeof address->local);
  ::umask(mask);
  if (bound != 0) return fail_errno("cannot listen on {}", printable(path));
  OwnedPath owned{path};
  if (::listen(fd.get(), kBacklog) != 0) return fail_errno("cannot listen on {}", printable(path));
  return ListeningSocket{std::move(fd), std::move(owned)};
}

Result<ListeningSocket> listen_tcp(const std::string& address, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    return fail("{} is not an IP address", printable(address));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{found, ::freeaddrinfo};
  Fd fd{::socket(found->ai_family, SOCK_STREAM | kSocketFlags, 0)};
  const int on = 1;
  // Connections inherit the last two options.
  if (!fd || ::setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::setsockopt(fd.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) != 0 ||
      ::setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      ::bind(fd.get(), found->ai_addr, found->ai_addrlen) != 0 || ::listen(fd.get(), kBacklog) != 0) {
    return fail_errno("cannot listen on TCP port {} of {}", port, address);
  }
  return ListeningSocket{std::move(fd)};
}

uint16_t local_port(int socket) {
  const SocketAddress address = local_address(socket);
  switch (address.any.sa_family) {
    case AF_INET: return ntohs(address.ipv4.sin_port);
    case AF_INET6: return ntohs(address.ipv6.sin6_port);
    default: return 0;
  }
}

std::string local_path(int socket) {
  const SocketAddress address = local_address(socket);
  if (address.any.sa_family != AF_UNIX) return {};
  return {address.local.sun_path, ::strnlen(address.local.sun_path, sizeof address.local.sun_path)};
}

bool is_listener(int socket) {
  int listens = 0;
  socklen_t size = sizeof listens;
  return ::getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0;
}

bool hung_up(int socket, HangUp at_least) {
  pollfd state{socket, static_cast<short>(at_least == HangUp::closed ? 0 : POLLRDHUP), 0};
  return ::poll(&state, 1, 0) > 0;
}

Peer Peer::of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  // TCP gives the user ID -1.
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0 ||
      credentials.uid == static_cast<uid_t>(-1)) {
    return {};
  }
  return {Requester::user(credentials.uid), credentials.pid};
}

bool Peer::privileged() const {
  return requester == Requester::user(0) || requester == Requester::user(::geteuid());
}

std::string Peer::to_string() const {
  if (requester.kind != Requester::Kind::user) return "a TCP client";
  return fmt::format("user {} (process {})", requester.id, pid);
}

}  // namespace acmd
