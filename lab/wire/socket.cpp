#include "wire/socket.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <cerrno>

namespace lab {
namespace {

struct Frame {
  Op op;
  uint32_t size;
};

iovec part(View bytes) { return {const_cast<uint8_t*>(bytes.data()), bytes.size()}; }

void wait_for(int socket, short events) {
  pollfd entry{socket, events, 0};
  ppoll(&entry, 1, nullptr, nullptr);
}

}  // namespace

void Message::copy_to(void* out) const {
  auto* rest = std::ranges::copy(head(), static_cast<uint8_t*>(out)).out;
  if (size > kInline && pread(attached.get(), rest, size - kInline, 0) < 0) memset(rest, 0, size - kInline);
}

Bytes Message::body() const {
  Bytes bytes(size);
  copy_to(bytes.data());
  return bytes;
}

Fd connect_to(const char* path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  Fd fd{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
  if (fd && connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0) fd.reset();
  return fd;
}

Io try_send(int socket, Op op, View first, View second, int attach) {
  const Frame frame{op, static_cast<uint32_t>(first.size() + second.size())};
  const size_t from_first = std::min(first.size(), kInline);
  const size_t from_second = std::min(second.size(), kInline - from_first);
  Fd rest;
  if (frame.size > kInline) {
    rest = Fd{memfd_create("acmlab", MFD_CLOEXEC)};
    const iovec tails[] = {part(first.subspan(from_first)), part(second.subspan(from_second))};
    if (writev(rest.get(), tails, 2) < 0) return Io::closed;
    attach = rest.get();
  }
  iovec parts[] = {part(bytes_of(frame)), part(first.first(from_first)), part(second.first(from_second))};
  msghdr header{.msg_iov = parts, .msg_iovlen = 3};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof attach)]{};
  if (attach >= 0) {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof attach);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &attach, sizeof attach);
  }
  if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return Io::done;
  return errno == EAGAIN ? Io::again : Io::closed;
}

Io try_receive(int socket, Message& message, int flags) {
  Frame frame{};
  iovec parts[] = {{&frame, sizeof frame}, {message.start.data(), kInline}};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  msghdr header{.msg_iov = parts, .msg_iovlen = 2, .msg_control = control, .msg_controllen = sizeof control};
  ssize_t length;
  // A peer that closed with input unread shows as a reset, ahead of its own last messages.
  do length = recvmsg(socket, &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  while (length < 0 && errno == ECONNRESET);
  if (length < 0 && errno == EAGAIN) return Io::again;
  if (length <= 0) return Io::closed;
  int attached = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) memcpy(&attached, CMSG_DATA(rights), sizeof attached);
  message.attached = Fd{attached};
  message.op = frame.op;
  message.size = frame.size;
  return static_cast<size_t>(length) == sizeof frame + message.head().size() ? Io::done : Io::closed;
}

bool send(int socket, Op op, View first, View second) {
  Io result;
  while ((result = try_send(socket, op, first, second)) == Io::again) wait_for(socket, POLLOUT);
  return result == Io::done;
}

bool receive(int socket, Message& message) {
  Io result;
  while ((result = try_receive(socket, message)) == Io::again) wait_for(socket, POLLIN);
  return result == Io::done;
}

}  // namespace lab
