#include "server/daemon/systemd_inheritance.h"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "server/kernel/kernel_socket.h"

namespace acmd::systemd {

Result<Inheritance> inherit() {
  const int count = sd_listen_fds(1);
  if (count < 0) return fail("cannot take over systemd's descriptors: {}", std::strerror(-count));
  Inheritance inheritance;
  for (int number = SD_LISTEN_FDS_START; number < SD_LISTEN_FDS_START + count; ++number) {
    Fd fd{number};
    if (sd_is_socket(number, AF_NETLINK, 0, -1) > 0 && !inheritance.netlink) {
      // systemd keeps it open whatever becomes of us, and the kernel waits out its time-out for each request
      // that it sends there. So it gets no more of them until KernelSocket knows that we can answer.
      stop_listening_to_kernel(number);
      inheritance.netlink = std::move(fd);
    } else if (sd_is_socket(number, AF_UNSPEC, SOCK_STREAM, 1) > 0) {
      inheritance.listeners.push_back(std::move(fd));
    } else {
      return fail(
          "descriptor {} from systemd is of no use: the socket unit may have ListenStream lines, and "
          "one ListenNetlink line",
          number);
    }
  }
  return inheritance;
}

}  // namespace acmd::systemd
