#pragma once

#include "apps/acmctl/command.h"

namespace acmd {

void add_mcast_join_command(Command& mcast);

}  // namespace acmd
