// What the daemon and its keeper both do with the sockets of the client protocol.
#pragma once

#include <sys/types.h>

namespace acmd {

// In the run directory. Stock's ib_acme and librdmacm have these names compiled in.
inline constexpr const char* kToolSocket = "/ibacm-unix.sock";
inline constexpr const char* kToolPortFile = "/ibacm-tcp.port";
inline constexpr const char* kLibrdmacmSocket = "/ibacm.sock";
inline constexpr const char* kLibrdmacmPortFile = "/ibacm.port";

// The only address at which librdmacm looks for a TCP port.
inline constexpr const char* kLibrdmacmHost = "127.0.0.1";

// For a listener or a connection that comes with no word of its purpose: whether librdmacm connects there.
bool open_to_librdmacm(int socket);

// Makes sure that nobody more connects, so that those who have can all be accepted: they take themselves for
// connected. Only for a unix socket, and one that `owner` made: systemd goes on using its own.
void bar_newcomers(int listener, pid_t owner);

// From then on librdmacm's recv() returns at once, and it asks the kernel. Whoever holds the connection must
// keep it open and discard what comes: a close kills the program with SIGPIPE, and a full buffer hangs it.
void let_go(int connection);
bool was_let_go(int connection);

bool has_unread_request(int connection);
// Never true of TCP, which does not tell.
bool has_unread_reply(int connection);

}  // namespace acmd
