#include "server/kernel/other_listeners.h"

#include <rdma/rdma_netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <fstream>
#include <sstream>

namespace acmd {

std::vector<uint32_t> other_kernel_listeners(int our_socket) {
  struct stat ours {};
  int our_protocol = 0;
  socklen_t size = sizeof our_protocol;
  if (::fstat(our_socket, &ours) != 0 ||
      ::getsockopt(our_socket, SOL_SOCKET, SO_PROTOCOL, &our_protocol, &size) != 0)
    return {};

  // The columns are those of netlink_native_seq_show(): sk Eth Pid Groups Rmem Wmem Dump Locks Drops Inode.
  std::vector<uint32_t> ports;
  std::ifstream table{"/proc/self/net/netlink"};
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields{line};
    std::string skipped;
    int protocol = 0;
    uint32_t port = 0;
    uint32_t groups = 0;
    ino_t inode = 0;
    fields >> skipped >> protocol >> port >> std::hex >> groups >> std::dec;
    fields >> skipped >> skipped >> skipped >> skipped >> skipped >> inode;
    if (fields && protocol == our_protocol && (groups & (1U << (RDMA_NL_GROUP_LS - 1))) != 0 &&
        inode != ours.st_ino)
      ports.push_back(port);
  }
  return ports;
}

std::optional<Finding> other_listeners_finding(const std::vector<uint32_t>& ports) {
  if (ports.empty()) return std::nullopt;
  // A process's first netlink socket has its ID as the port.
  std::string program;
  std::getline(std::ifstream{fmt::format("/proc/{}/comm", ports.front())}, program);
  return Finding{
      FindingSeverity::warning, Check::kernel,
      fmt::format("another program{} takes the kernel's requests too, and may pass each to the SA",
                  program.empty() ? "" : fmt::format(", {},", printable(program))),
      "Without InfiniBand routers, stop it, as with 'systemctl disable --now ibarr'. With them, keep "
      "it: acmd leaves routed destinations to it."};
}

}  // namespace acmd
