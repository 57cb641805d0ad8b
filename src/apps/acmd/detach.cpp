#include "apps/acmd/detach.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>

namespace acmd {
namespace {

int await_start(pid_t child, const Fd& pipe) {
  char started = 0;
  if (::read(pipe.get(), &started, 1) == 1) return EXIT_SUCCESS;
  int status = 0;
  if (::waitpid(child, &status, 0) != child) return EXIT_FAILURE;
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  fmt::print(stderr, "acmd: error: the daemon died while starting: {}\n", ::strsignal(WTERMSIG(status)));
  return EXIT_FAILURE;
}

}  // namespace

void fill_standard_streams() {
  Fd null{::open("/dev/null", O_RDWR)};
  while (null && null.get() <= STDERR_FILENO) null = Fd{::dup(null.release())};
}

Result<Fd> detach() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  const Fd from_child{ends[0]};
  Fd to_parent{ends[1]};
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot fork");
  if (child > 0) {
    to_parent = {};
    std::_Exit(await_start(child, from_child));
  }
  if (::setsid() < 0 || ::chdir("/") != 0) return fail_errno("cannot leave the terminal");
  return to_parent;
}

void release_parent(Fd parent) {
  const Fd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), stream);
  // This fails only where the parent has been killed, and the daemon does not need it.
  [[maybe_unused]] const ssize_t written = ::write(parent.get(), "", 1);
}

}  // namespace acmd
