// `systemctl kill` reaches every process of a unit, whatever its KillMode. So the keeper gets a unit of its
// own.
#pragma once

#include <sys/types.h>

#include "base/result.h"

namespace acmd::systemd {

// The scope ends with its last process. `spare` is negative where there is none. It blocks until systemd
// answers.
Result<> move_to_scope(pid_t keeper, pid_t spare);

}  // namespace acmd::systemd
