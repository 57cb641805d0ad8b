#include "server/librdmacm/connections.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "io/socket.h"

namespace acmd {
namespace {

// On a unix socket, SIOCOUTQ gives the memory of the unread messages: hundreds of bytes for each. Just after
// the last is read it can still give 1, since sock_wfree() wakes the sender before it drops the last byte.
constexpr int kLessThanAMessage = 64;

int bytes_in(int connection, unsigned long queue) {
  int bytes = 0;
  return ::ioctl(connection, queue, &bytes) == 0 ? bytes : 0;
}

}  // namespace

bool open_to_librdmacm(int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return false;
  if (address.sin_family == AF_INET) return address.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
  return local_path(socket).ends_with(kLibrdmacmSocket);
}

void bar_newcomers(int listener, pid_t owner) {
  if (Peer::of(listener).pid == owner) ::shutdown(listener, SHUT_RD);
}

void let_go(int connection) {
  // A reply cannot be taken back, and would pass for the next question's. But librdmacm rejects one that
  // comes with a byte too many.
  if (has_unread_reply(connection) && open_to_librdmacm(connection)) {
    ::send(connection, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  ::shutdown(connection, SHUT_WR);
}

bool was_let_go(int connection) {
  return ::send(connection, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EPIPE;
}

bool has_unread_request(int connection) { return bytes_in(connection, SIOCINQ) > 0; }

bool has_unread_reply(int connection) {
  return bytes_in(connection, SIOCOUTQ) > kLessThanAMessage && local_port(connection) == 0;
}

}  // namespace acmd
