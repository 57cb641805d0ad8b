// A preload that lets a test or a benchmark play the kernel's part of NETLINK_RDMA. The daemon gets a netlink
// socket of the protocol that is set aside for user space, and one port there passes for the kernel. Groups,
// senders and overflows are real.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

#define FIND_REAL(function)                   \
  static __typeof__(&(function)) real = NULL; \
  if (!real) real = (__typeof__(&(function)))dlsym(RTLD_NEXT, #function)

enum { kKernelsPort = 0x7FFFFF00 };

// Remembered, so that a benchmark does not measure this file.
static int known_stand_in = -1;

static bool is_stand_in(int fd) {
  if (fd == known_stand_in) return true;
  int protocol = 0;
  socklen_t size = sizeof protocol;
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  if (protocol == NETLINK_USERSOCK) known_stand_in = fd;
  return protocol == NETLINK_USERSOCK;
}

int socket(int domain, int type, int protocol) {
  FIND_REAL(socket);
  known_stand_in = -1;
  return real(domain, type, domain == AF_NETLINK && protocol == NETLINK_RDMA ? NETLINK_USERSOCK : protocol);
}

static void pass_for_kernel(struct sockaddr_nl* sender) {
  if (sender && sender->nl_family == AF_NETLINK && sender->nl_pid == kKernelsPort) sender->nl_pid = 0;
}

int recvmmsg(int fd, struct mmsghdr* messages, unsigned most, int flags, struct timespec* patience) {
  FIND_REAL(recvmmsg);
  const int count = real(fd, messages, most, flags, patience);
  for (int i = 0; i < count; ++i) pass_for_kernel(messages[i].msg_hdr.msg_name);
  return count;
}

ssize_t recvfrom(int fd, void* message, size_t size, int flags, __SOCKADDR_ARG from, socklen_t* from_size) {
  FIND_REAL(recvfrom);
  const ssize_t got = real(fd, message, size, flags, from, from_size);
  if (got >= 0) pass_for_kernel((struct sockaddr_nl*)from.__sockaddr__);
  return got;
}

ssize_t sendto(int fd, const void* message, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t to_size) {
  FIND_REAL(sendto);
  static const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK, .nl_pid = kKernelsPort};
  const struct sockaddr_nl* const named = (const struct sockaddr_nl*)to.__sockaddr__;
  if (!named || named->nl_family != AF_NETLINK || named->nl_pid != 0 || !is_stand_in(fd)) {
    return real(fd, message, size, flags, to, to_size);
  }
  to.__sockaddr__ = (const struct sockaddr*)&kernel;
  const ssize_t sent = real(fd, message, size, flags, to, to_size);
  // A kernel is always there, also while nobody plays it.
  return sent < 0 && errno == ECONNREFUSED ? (ssize_t)size : sent;
}
