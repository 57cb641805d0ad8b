#include "adapter/hub.h"

#include <fcntl.h>
#include <poll.h>

#include <string>

namespace lab {

std::unique_lock<std::recursive_mutex> lock_adapter() {
  static std::recursive_mutex mutex;
  return std::unique_lock{mutex};
}

bool call(Op op, View request, Message& reply) {
  const auto lock = lock_adapter();
  static int socket = -1;
  static pid_t owner = 0;
  if (socket < 0 || owner != getpid()) {
    socket = connect_to(kHostSocket).release();
    owner = getpid();
  }
  return send(socket, op, request) && receive(socket, reply) && reply.op == Op::reply;
}

std::vector<DeviceInfo> list_devices() {
  Message reply;
  if (!call(Op::list_devices, {}, reply)) return {};
  std::vector<DeviceInfo> devices(reply.size / sizeof(DeviceInfo));
  reply.copy_to(devices.data());
  return devices;
}

std::optional<PortInfo> query_port(PortName name) {
  Message reply;
  if (!call(Op::query_port, bytes_of(name), reply)) return std::nullopt;
  return reply.as<PortInfo>();
}

void await_firmware(uint32_t device) {
  while (query_port({device, 1}).value_or(PortInfo{}).hung) poll(nullptr, 0, 100);
}

Stream open_stream(Op op, PortName name) {
  Fd socket = connect_to(kHostSocket);
  if (!socket) return {};
  Message reply;
  if (send(socket.get(), op, bytes_of(name)) && receive(socket.get(), reply) && reply.op == Op::reply) {
    return {std::move(socket), reply.as<uint32_t>()};
  }
  errno = EIO;
  return {};
}

int violation(const char* rule, const char* detail, int error) {
  std::string words;
  for (const char* word : {static_cast<const char*>(program_invocation_short_name), rule, detail}) {
    words.append(word).push_back('\0');
  }
  Message reply;
  call(Op::violation, text_bytes(words), reply);
  return errno = error;
}

bool wait_readable(int fd) {
  if (fcntl(fd, F_GETFL) & O_NONBLOCK) {
    errno = EAGAIN;
    return false;
  }
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, -1) > 0;
}

}  // namespace lab
