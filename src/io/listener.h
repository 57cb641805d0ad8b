#pragma once

#include <functional>

#include "base/log.h"
#include "io/event_loop.h"
#include "io/quota.h"
#include "io/socket.h"

namespace acmd {

// Keep the share for as long as the descriptor. A Stream does.
struct Connection {
  Fd fd;  // Non-blocking.
  Peer peer;
  ConnectionQuota::Share share;
};

// Accepts connections. One that its user has no share for is closed at once. While the process or the system
// is out of descriptors, connections wait in the kernel.
class Listener {
 public:
  static constexpr Duration kRetryInterval = 100ms;

  // `accepted` does not destroy the listener.
  Listener(EventLoop& loop, Log& log, ConnectionQuota& quota, ListeningSocket socket,
           std::function<void(Connection)> accepted);

  int fd() const { return socket_.fd.get(); }
  // Accepts connections that are waiting now.
  void accept_up_to(int count);

 private:
  bool accept_one();

  Log& log_;
  ConnectionQuota& quota_;
  ListeningSocket socket_;
  std::function<void(Connection)> accepted_;
  EventLoop::Watch watch_;
  Timer retry_;
};

}  // namespace acmd
