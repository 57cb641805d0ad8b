// The virtual adapter's line to the hub. The adapter starts no thread and sets no timer: whatever arrives
// waits in a socket until the program's next call.
#pragma once

#include <cerrno>
#include <mutex>
#include <optional>

#include "wire/socket.h"

namespace lab {

// One lock guards all of the adapter's state. Nothing waits for traffic while holding it.
std::unique_lock<std::recursive_mutex> lock_adapter();

bool call(Op op, View request, Message& reply);
std::vector<DeviceInfo> list_devices();
std::optional<PortInfo> query_port(PortName name);
// Blocks while the device hangs. Call it without the adapter's lock.
void await_firmware(uint32_t device);

struct Stream {
  Fd socket;
  uint32_t id = 0;
};
// The socket is empty, with errno set, on failure.
Stream open_stream(Op op, PortName name);

// Records that the program broke a rule, and returns `error`, which is also left in errno.
int violation(const char* rule, const char* detail, int error = EINVAL);

// Waits for input as read() would: false, with errno set, where the descriptor is non-blocking.
bool wait_readable(int fd);

template <class T = void>
T* null_with(int error) {
  errno = error;
  return nullptr;
}

}  // namespace lab
