// `systemctl kill` reaches every process of a unit, whatever its KillMode. So a process that holds jobs'
// connections gets a unit of its own.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/result.h"

namespace acmd::setup {

// Those of this process's own service that are named rdma-keeper or rdma-spare.
std::vector<pid_t> keepers_in_service();
// Returns once it has moved. The scope ends with it and its later children.
Result<> move_to_scope(pid_t process);

}  // namespace acmd::setup
