#pragma once

#include <thread>

#include "base/time.h"

namespace acmd::setup {

// Waits up to 2 s for what another process is about to do, and gives no notice of.
bool soon(auto&& condition) {
  for (int tries = 0; tries < 200; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(10ms);
  }
  return false;
}

}  // namespace acmd::setup
