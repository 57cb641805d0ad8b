#pragma once

#include <string>

namespace acmd {

// An adapter that the kernel lists, and that cannot be used.
struct AdapterFault {
  std::string device;
  std::string problem;
  bool broken = false;  // It has crashed or hangs. Otherwise this process lacks a right or a resource.
};

}  // namespace acmd
