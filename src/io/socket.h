// Listening sockets, and who is at the other end of a connection.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "base/requester.h"
#include "base/result.h"
#include "io/files.h"

namespace acmd {

// One that is inherited has no path: ListeningSocket{std::move(fd)}.
struct ListeningSocket {
  Fd fd;
  OwnedPath path;
};

enum class SocketType : uint8_t { stream, seqpacket };

inline constexpr mode_t kAnyoneMayConnect = 0666;

// Replaces a socket or link that a dead daemon left. Fails where a daemon answers there.
Result<ListeningSocket> listen_unix(const std::string& path, SocketType type, mode_t mode);
// `address` is numeric, IPv4 or IPv6. Port 0 takes any free one.
Result<ListeningSocket> listen_tcp(const std::string& address, uint16_t port);
// Removes a socket or link that a dead daemon left. Fails where a daemon answers there.
Result<> remove_stale_socket(const std::string& path);

// Zero unless the socket is TCP.
uint16_t local_port(int socket);
// The path that a unix socket is bound to, or that its listener is. Empty for any other socket.
std::string local_path(int socket);
bool is_listener(int socket);

// How far the other end of a connection has gone. One that only sends no more may still be reading.
enum class HangUp : uint8_t { closed, sends_no_more };
// It does not wait, and reads nothing.
bool hung_up(int socket, HangUp at_least = HangUp::closed);

struct Peer {
  static Peer of(int socket);

  // Root, or the user that this process runs as.
  bool privileged() const;
  // "user 1000 (process 4242)", or "a TCP client".
  std::string to_string() const;

  // All TCP clients are one requester: a local user can choose among millions of loopback addresses.
  Requester requester{Requester::Kind::tcp_client, 0};
  pid_t pid = 0;
};

}  // namespace acmd
