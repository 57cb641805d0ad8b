// What the keeper does once the daemon has ended. It closes all but the clients' connections, and holds those
// until each is closed by its client, or the next daemon takes them.
//
// After an orderly stop they are still good: requests wait a moment for the next daemon, and are then refused
// until it comes. After anything else a request may have been lost, so the keeper lets go of them at once.
//
// Members of multicast groups are told in either case that the daemon has gone. Their connections are held
// only to show that they live, and with them the descriptors on which their joins through the kernel hang.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/time.h"
#include "server/kernel/kernel_guard.h"

namespace acmd {

// In the run directory.
inline constexpr const char* kKeeperSocket = "/acmd-keeper.sock";

// In memory that the daemon and the keeper share. The keeper reads all but the guard only after the daemon's
// end.
struct KeeperNote {
  int listener = -1;
  // Set while no connection is in the middle of a request: after an orderly stop, and during a start.
  std::optional<TimePoint> unserved_since;
  bool keeping = false;  // Set by the keeper, for a spare that takes over from it.
  KernelGuard guard;
};

[[noreturn]] void run_keeper(pid_t daemon, KeeperNote& note, const std::string& run_dir);

}  // namespace acmd
