// librdmacm connects once, and its program dies of SIGPIPE once the connection is closed. So the daemon has a
// keeper: a process that shares its descriptor table, and sleeps until the daemon has ended, however that
// comes about. No connection need be passed to it, so none can be missed. It also guards the kernel's
// requests: see server/kernel/kernel_guard.h.
//
// This is the daemon's side. keeper_watch.h and keeper_process.h have the other.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.h"
#include "io/event_loop.h"
#include "io/socket.h"

namespace acmd {

class KernelGuard;
struct KeeperNote;

class Keeper {
 public:
  // Call it before there is a second thread, an open device or much memory: the keeper is a copy of this
  // process.
  static Result<Keeper> start(const std::string& run_dir);

  // With no process.
  Keeper() = default;
  Keeper(Keeper&&) = default;
  Keeper& operator=(Keeper&&) = default;
  ~Keeper();

  // The connections of the last daemon's keeper, which has then ended. They are never to be closed unasked.
  // If this process ends before begin_serving(), its keeper holds them for the next daemon, as the last did.
  std::vector<int> take_over(const std::string& run_dir);
  void begin_serving();
  // Opens the socket on which the next daemon finds the keeper. The caller holds the daemon's lock.
  Result<> listen(EventLoop& loop, const std::string& run_dir);
  // The connections that are still open when this process ends are each between two requests, and are to be
  // held for the next daemon. Without this, the keeper lets go of them.
  void leave_for_successor(TimePoint unserved_since);
  // Null with no process.
  KernelGuard* guard() const;
  // Together with its spare.
  bool was_killed() const;

 private:
  Result<> open_socket(const std::string& run_dir);

  pid_t pid_ = 0;
  KeeperNote* note_ = nullptr;
  ListeningSocket socket_;
  EventLoop::Watch watch_;
};

}  // namespace acmd
