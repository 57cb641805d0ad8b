// Finds out whether a program still waits for its answer, so that no path stays unread in its socket.
//
// It sends one byte out of band. A recv() that has not asked for such bytes discards it and goes on waiting,
// and the kernel tells the sender that its data has been taken.
#pragma once

#include <functional>

#include "base/fd.h"
#include "base/ticket.h"
#include "io/event_loop.h"

namespace acmd {

class ReaderProbe {
 public:
  explicit ReaderProbe(EventLoop& loop);

  // False where the kernel's unix sockets cannot show it.
  bool works() const { return static_cast<bool>(poller_); }
  // Nor can TCP show it.
  bool works_on(int connection) const;
  // Calls `waiting` once the other side is reading, and has nothing left to read. The ticket is empty where
  // that cannot be told, as over TCP. It must not outlast this object or the connection.
  Ticket call(int connection, std::function<void()> waiting);

 private:
  struct Call;

  void on_ready() const;

  // Edge-triggered: a socket is always writable, and is reported anew when its peer takes data from it.
  Fd poller_;
  EventLoop::Watch watch_;
};

}  // namespace acmd
