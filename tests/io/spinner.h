#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace acmd {

// A process that wants all of one processor. Its name would mislead a careless reader of /proc.
class Spinner {
 public:
  explicit Spinner(int processor) : pid_(::fork()) {
    if (pid_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::prctl(PR_SET_NAME, "a) S (b");
    cpu_set_t only{};
    CPU_SET(static_cast<size_t>(processor), &only);
    ::sched_setaffinity(0, sizeof only, &only);
    for (;;) ::getppid();
  }
  Spinner(const Spinner&) = delete;
  Spinner& operator=(const Spinner&) = delete;
  ~Spinner() {
    if (pid_ <= 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

}  // namespace acmd
