// The keeper while the daemon lives. It sleeps until the daemon ends or the guard has work, and makes
// sure that killing one process never leaves the daemon without a keeper.
//
// A running daemon cannot be copied, with its threads and registered memory. So the keeper has a copy of
// itself as a spare, and whichever of the two is left makes another. All are in the first keeper's process
// group.
#pragma once

#include <sys/types.h>

namespace acmd {

class KernelGuard;

// `killall acmd` must find neither name, and `killall rdma-keeper` only one.
inline constexpr const char* kKeeperName = "rdma-keeper";
inline constexpr const char* kSpareName = "rdma-spare";

// As fork(), but the two share their descriptor table.
pid_t fork_sharing_descriptors();

// Returns once the daemon has ended, in the process that is then the keeper, with the PID of its spare or a
// negative number. If that keeper is killed later, the call returns in the spare too.
pid_t sleep_through_life_of(pid_t daemon, KernelGuard& guard);
void dismiss_spare(pid_t spare);

}  // namespace acmd
