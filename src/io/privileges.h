// How a process gives up powers, for good. Call these before there is a second thread.
#pragma once

#include <cstdint>
#include <optional>

#include "base/result.h"

namespace acmd {

// Keeps only `kept`, such as CAP_NET_ADMIN, and that only if the process has it.
Result<> drop_capabilities(std::optional<int> kept = {});

// What a process may do besides computing, and using the descriptors that it has.
enum class Reach : uint8_t {
  nothing_new,
  files_and_ip,  // It may open files to read them, and make IP sockets.
};

// Any other system call then fails with ENOSYS. So the process can change no file, drive no device, start no
// program, signal no other process, and connect to no unix socket, such as systemd's or the daemon's.
Result<> restrict_system_calls(Reach reach);

}  // namespace acmd
