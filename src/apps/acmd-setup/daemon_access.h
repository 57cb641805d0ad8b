// Gives the daemon's user the few files that it needs and that only root could reach, and takes them back. So
// between two runs of the service they are root's, for ibacm, an older release or a daemon started by hand.
#pragma once

#include "apps/acmd-setup/account.h"
#include "config/configuration.h"

namespace acmd::setup {

// The lock file, the folder in /run and the links into it. While any daemon runs, it fails and changes
// nothing.
Result<> lend_run_files(const Options& options, Account user);
// The log, and by ACLs the RDMA devices and the configuration. It warns of failures: the daemon will name
// what it misses.
void grant_access(const Configuration& configuration, Account user);
// The same as the udev rule does for those that come later.
Result<> grant_devices(Account user);
Result<> take_files_back(const Options& options);

}  // namespace acmd::setup
