// Takes the kernel's requests for paths, as NVIDIA's ibarr does, and answers none.
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void) {
  const struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = 1U << (RDMA_NL_GROUP_LS - 1)};
  const int listener = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
  if (listener < 0 || bind(listener, (const struct sockaddr*)&group, sizeof group) != 0) return 1;
  if (puts("listening") < 0 || fflush(stdout) != 0) return 1;
  pause();
  return 0;
}
