#pragma once

#include <functional>
#include <string>

#include "base/log.h"
#include "base/tally.h"
#include "fabric/drops.h"
#include "io/event_loop.h"

namespace acmd {

// What each link of a device is given.
struct LinkContext {
  EventLoop& loop;
  Log& log;
  Tally<FabricDrop>& drops;
  // The link is beyond repair, and the device must be opened anew. It destroys nothing within the call.
  std::function<void(std::string reason)> on_failure;
};

}  // namespace acmd
