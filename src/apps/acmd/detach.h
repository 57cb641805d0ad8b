// Going into the background, in such a way that a failed start still shows on the terminal and in the exit
// status.
#pragma once

#include "base/fd.h"
#include "base/result.h"

namespace acmd {

// Opens /dev/null in place of any that is closed, or the log could end up in a client's socket.
void fill_standard_streams();

// Forks, and returns only in the child. The parent waits: it exits with success after release_parent(), or
// else with the child's status.
Result<Fd> detach();
// Also lets go of the standard streams.
void release_parent(Fd parent);

}  // namespace acmd
