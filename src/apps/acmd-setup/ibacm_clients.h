// A program that uses librdmacm dies of SIGPIPE at its next request once ibacm has gone. So before ibacm
// stops, a process of ours takes copies of its connections and holds them half-closed, as the keeper does
// after a crash. Those programs then ask the kernel.
#pragma once

#include "apps/acmd-setup/account.h"

namespace acmd::setup {

// Ends ibacm. Where its clients cannot be saved, it fails and leaves ibacm running. It does nothing to a
// process that is not ibacm.
Result<> stop_ibacm_sparing_clients(pid_t ibacm);

}  // namespace acmd::setup
