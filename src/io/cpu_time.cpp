#include "io/cpu_time.h"

#include <fmt/format.h>

#include <fstream>
#include <string>

namespace acmd {

CpuTime CpuTime::of(pid_t pid) {
  int64_t running = 0;
  int64_t queued = 0;
  std::ifstream{fmt::format("/proc/{}/schedstat", pid)} >> running >> queued;
  return {std::chrono::nanoseconds{running}, std::chrono::nanoseconds{queued}};
}

bool runnable(pid_t pid) {
  std::string line;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", pid)}, line);
  // The state follows the program's name, which may have brackets too.
  const size_t name_end = line.rfind(')');
  return name_end != std::string::npos && line.compare(name_end, 3, ") R") == 0;
}

}  // namespace acmd
