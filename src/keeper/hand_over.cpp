#include "keeper/hand_over.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace acmd {
namespace {

constexpr size_t kDescriptorsPerMessage = 253;  // The kernel's SCM_MAX_FD.
// For each step. Neither side waits for ever on the other, which may have been stopped.
constexpr timeval kHandOverTimeout{.tv_sec = 5};

struct Parcel {
  Parcel() = default;
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kDescriptorsPerMessage * sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

void wait_with_timeout(int socket) {
  ::fcntl(socket, F_SETFL, 0);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    ::setsockopt(socket, SOL_SOCKET, option, &kHandOverTimeout, sizeof kHandOverTimeout);
  }
}

bool send_parcel(int socket, std::span<const int> fds) {
  Parcel parcel;
  parcel.message.msg_controllen = fds.empty() ? 0 : CMSG_SPACE(fds.size_bytes());
  if (cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message)) {
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &parcel.message, MSG_NOSIGNAL)) == 1;
}

// Appends its descriptors.
bool receive_parcel(int socket, std::vector<Fd>& fds) {
  Parcel parcel;
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC)) != 1) return false;
  if (const cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message)) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return (parcel.message.msg_flags & MSG_CTRUNC) == 0;
}

}  // namespace

bool give_connections(int socket, std::span<const int> connections) {
  wait_with_timeout(socket);
  while (!connections.empty()) {
    const auto batch = connections.first(std::min(connections.size(), kDescriptorsPerMessage));
    if (!send_parcel(socket, batch)) return false;
    connections = connections.subspan(batch.size());
  }
  std::vector<Fd> none;
  return send_parcel(socket, {}) && receive_parcel(socket, none);
}

std::vector<Fd> take_connections(int socket) {
  wait_with_timeout(socket);
  std::vector<Fd> connections;
  size_t before = 0;
  do {
    before = connections.size();
    if (!receive_parcel(socket, connections)) return {};
  } while (connections.size() > before);
  if (!send_parcel(socket, {})) return {};
  receive_parcel(socket, connections);
  return connections;
}

}  // namespace acmd
