#pragma once

#include <functional>
#include <string>

#include "base/counters.h"
#include "base/log.h"
#include "fabric/drops.h"
#include "ib/ids.h"
#include "io/event_loop.h"

namespace acmd {

// What each link of a device is given.
struct LinkContext {
  EventLoop& loop;
  Log& log;
  Counters<FabricDrop>& drops;
  // The link is beyond repair, and the device must be opened anew. It destroys nothing within the call.
  std::function<void(std::string reason)> on_failure;
  // As DeviceThread::run(), for each call that waits for the adapter's firmware.
  std::function<void(std::function<void()> work, std::function<void()> done)> offload;
  // The SA at that LID has left a request unanswered.
  std::function<void(uint8_t port, Lid sm_lid)> on_unanswered = [](uint8_t, Lid) {};
};

}  // namespace acmd
