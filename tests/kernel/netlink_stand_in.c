// A preload that lets a test play the kernel's part of NETLINK_RDMA. The daemon gets a netlink socket of the
// protocol that is set aside for user space, and one port there passes for the kernel. Groups, senders and
// overflows are real.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/netlink.h>
#include <stdbool.h>
#include <sys/socket.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { kKernelsPort = 0x7FFFFF00 };

static bool is_stand_in(int fd) {
  int domain = 0;
  int protocol = 0;
  socklen_t size = sizeof(int);
  getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
  return domain == AF_NETLINK && protocol == NETLINK_USERSOCK;
}

int socket(int domain, int type, int protocol) {
  return REAL(socket)(domain, type,
                      domain == AF_NETLINK && protocol == NETLINK_RDMA ? NETLINK_USERSOCK : protocol);
}

ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, __SOCKADDR_ARG from, socklen_t* from_size) {
  const ssize_t result = REAL(recvfrom)(fd, buffer, size, flags, from, from_size);
  struct sockaddr_nl* const sender = (struct sockaddr_nl*)from.__sockaddr__;
  if (result >= 0 && sender && is_stand_in(fd) && sender->nl_pid == kKernelsPort) sender->nl_pid = 0;
  return result;
}

ssize_t sendto(int fd, const void* message, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t to_size) {
  const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK, .nl_pid = kKernelsPort};
  if (to.__sockaddr__ && is_stand_in(fd) && ((const struct sockaddr_nl*)to.__sockaddr__)->nl_pid == 0) {
    to.__sockaddr__ = (const struct sockaddr*)&kernel;
  }
  return REAL(sendto)(fd, message, size, flags, to, to_size);
}
