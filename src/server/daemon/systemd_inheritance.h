// The descriptors that systemd passes to the daemon.
#pragma once

#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace acmd::systemd {

struct Inheritance {
  std::vector<Fd> listeners;
  Fd netlink;
};

// Sorts the descriptors by what they are, so that neither their order nor their names matter.
Result<Inheritance> inherit();

}  // namespace acmd::systemd
