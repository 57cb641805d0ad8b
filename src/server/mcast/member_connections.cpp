#include "server/mcast/member_connections.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>

#include "io/socket.h"

namespace acmd {

bool is_member_connection(int fd) { return local_path(fd).ends_with(kMcastSocket); }

// By its number: its path is lost with the mount namespace in which it was opened.
bool is_rdma_cm_channel(int fd) {
  struct stat opened {};
  struct stat device {};
  return ::fstat(fd, &opened) == 0 && S_ISCHR(opened.st_mode) &&
         ::stat("/dev/infiniband/rdma_cm", &device) == 0 && opened.st_rdev == device.st_rdev;
}

bool is_journal_copy(int fd) {
  std::error_code error;
  return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd), error) ==
         fmt::format("/memfd:{} (deleted)", kJournalCopy);
}

void announce_absence(int connection) { ::shutdown(connection, SHUT_WR); }

bool drain_member(int connection) {
  char byte = 0;
  if (::recv(connection, &byte, 1, MSG_DONTWAIT) < 0) return errno == EAGAIN;
  return !hung_up(connection, HangUp::sends_no_more);
}

}  // namespace acmd
