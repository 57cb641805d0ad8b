#include "io/privileges.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace acmd {
namespace {

// Whether the filter lets `call` reach the kernel, in a child of its own.
bool passes(Reach reach, int (*call)()) {
  const pid_t child = ::fork();
  if (child == 0) {
    if (!drop_capabilities() || !restrict_system_calls(reach)) ::syscall(SYS_exit_group, 2);
    ::syscall(SYS_exit_group, call() < 0 && errno == ENOSYS ? 1 : 0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) < 2) << status;
  return status == 0;
}

int pair_of(int type) {
  std::array<int, 2> ends{};
  return ::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data());
}

TEST(Privileges, OnlyAFetcherReadsFilesAndMakesIpSockets) {
  for (const auto call :
       {+[] { return ::open("/dev/null", O_RDONLY | O_CLOEXEC); },
        +[] { return ::socket(AF_INET, SOCK_STREAM, 0); }, +[] { return pair_of(SOCK_STREAM); }}) {
    EXPECT_TRUE(passes(Reach::files_and_ip, call));
    EXPECT_FALSE(passes(Reach::nothing_new, call));
  }
}

TEST(Privileges, NoHelperHasADeviceAUnixSocketOrAnotherProcess) {
  for (const Reach reach : {Reach::nothing_new, Reach::files_and_ip}) {
    EXPECT_FALSE(passes(reach, [] { return ::open("/dev/null", O_RDWR); }));
    EXPECT_FALSE(passes(reach, [] { return ::open("/dev/null", O_RDONLY | O_TRUNC); }));
    EXPECT_FALSE(passes(reach, [] { return ::ioctl(-1, TIOCEXCL); }));
    EXPECT_FALSE(passes(reach, [] { return ::socket(AF_UNIX, SOCK_STREAM, 0); }));
    EXPECT_FALSE(passes(reach, [] { return ::socket(AF_NETLINK, SOCK_RAW, 0); }));
    EXPECT_FALSE(passes(reach, [] { return pair_of(SOCK_DGRAM); }));
    EXPECT_FALSE(passes(reach, [] { return ::kill(::getppid(), 0); }));
    // With O_ASYNC and F_SETSIG, a descriptor's owner gets any signal.
    EXPECT_FALSE(passes(reach, [] { return ::fcntl(-1, F_SETOWN, 0); }));
    EXPECT_FALSE(passes(reach, [] { return ::fcntl(-1, F_SETOWN_EX, nullptr); }));
    EXPECT_TRUE(passes(reach, [] { return ::fcntl(-1, F_SETFL, O_NONBLOCK); }));
    EXPECT_FALSE(passes(reach, [] { return ::unlink(""); }));
    EXPECT_FALSE(passes(reach, [] { return ::execl("", "", nullptr); }));
  }
}

}  // namespace
}  // namespace acmd
