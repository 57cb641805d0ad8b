#include "keeper/keeper_watch.h"

#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "io/privileges.h"
#include "server/kernel/kernel_guard.h"

namespace acmd {
namespace {

sigset_t all_signals() {
  sigset_t all;
  ::sigfillset(&all);
  return all;
}

void take_role(const char* name) {
  ::prctl(PR_SET_NAME, name);
  ::prctl(PR_SET_PDEATHSIG, SIGUSR1);
}

// SIGUSR1 says that the parent has died, and SIGCHLD that the spare has. They are let in only during the
// wait, so none is missed. A spare has no guard.
void sleep_while(KernelGuard* guard, auto condition) {
  sigset_t blocked = all_signals();
  for (const int signal : {SIGUSR1, SIGCHLD}) {
    std::signal(signal, [](int) {});
    ::sigdelset(&blocked, signal);
  }
  pollfd events{guard != nullptr ? guard->events() : -1, POLLIN, 0};
  while (condition()) {
    if (::ppoll(&events, 1, nullptr, &blocked) > 0 && guard != nullptr) guard->on_events();
  }
}

}  // namespace

pid_t fork_sharing_descriptors() {
  return static_cast<pid_t>(::syscall(SYS_clone, CLONE_FILES | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
}

pid_t sleep_through_life_of(pid_t daemon, KernelGuard& guard) {
  // No signal but SIGKILL ends the keeper, and none that is meant for the daemon's process group reaches it.
  const sigset_t all = all_signals();
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, waitpid() would not find a dead spare.
  ::setsid();
  std::ignore = drop_capabilities(CAP_NET_ADMIN);  // The guard sets the kernel's time-out with that one.
  // The daemon adopts a spare whose keeper has died.
  const auto daemon_lives = [daemon] { return ::getppid() == daemon; };
  for (;;) {
    take_role(kKeeperName);
    if (!daemon_lives()) return -1;
    const pid_t keeper = ::getpid();
    const pid_t spare = fork_sharing_descriptors();
    if (spare == 0) {
      take_role(kSpareName);
      sleep_while(nullptr, [keeper] { return ::getppid() == keeper; });
      continue;
    }
    bool spare_died = false;
    sleep_while(&guard, [&] {
      spare_died = spare > 0 && ::waitpid(spare, nullptr, WNOHANG) != 0;
      return !spare_died && daemon_lives();
    });
    if (!spare_died) return spare;
  }
}

void dismiss_spare(pid_t spare) {
  if (spare > 0 && ::kill(spare, SIGKILL) == 0) ::waitpid(spare, nullptr, 0);
}

}  // namespace acmd
