// What the kernel's scheduler tells of a process's first thread. Zero or false where it tells nothing.
#pragma once

#include <sys/types.h>

#include "base/time.h"

namespace acmd {

struct CpuTime {
  static CpuTime of(pid_t pid);

  Duration running{};
  Duration queued{};  // Waiting for a processor. Such a wait is added only once it has ended.
};

// It has a processor, or waits for nothing else.
bool runnable(pid_t pid);

}  // namespace acmd
