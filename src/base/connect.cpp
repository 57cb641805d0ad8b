#include "base/connect.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace acmd {

Result<Fd, int> connect_unix(const std::string& path, int type, Duration timeout) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return tl::unexpected(ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const bool waits = timeout != Duration::zero();
  Fd fd{::socket(AF_UNIX, type | SOCK_CLOEXEC | (waits ? 0 : SOCK_NONBLOCK), 0)};
  if (fd && waits) set_socket_timeout(fd.get(), timeout);
  if (!fd || ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return tl::unexpected(errno);
  }
  return fd;
}

void set_socket_timeout(int socket, Duration timeout) {
  const timeval limit{timeout / 1s, timeout % 1s / 1us};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

}  // namespace acmd
