#pragma once

#include "base/scheduler.h"
#include "control/call.h"

namespace acmd {

class Resolver;

// Has each endpoint get the fabric map as a question would, and ends once all have succeeded or failed.
void try_map(ControlCall& call, Scheduler& scheduler, Resolver& resolver);

}  // namespace acmd
