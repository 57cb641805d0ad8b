// The client's end of a unix socket.
#pragma once

#include <string>

#include "base/fd.h"
#include "base/result.h"
#include "base/time.h"

namespace acmd {

// A connected socket, or an errno value: EAGAIN means that the listener's backlog is full. With no time-out,
// neither this nor any call on the socket waits. Otherwise each waits for at most that long.
Result<Fd, int> connect_unix(const std::string& path, int type, Duration timeout = {});
// For each call on a socket that blocks. Zero means for ever.
void set_socket_timeout(int socket, Duration timeout);

}  // namespace acmd
