#include "io/privileges.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

namespace acmd {
namespace {

constexpr const char* kCallsOnOwnResources =
    "brk madvise mmap mprotect mremap munmap "
    "exit exit_group futex get_robust_list membarrier restart_syscall rseq sched_getaffinity sched_yield "
    "set_robust_list rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack "
    "getegid geteuid getgid getpid getppid getrandom getrlimit gettid getuid sysinfo uname "
    "clock_getres clock_gettime clock_nanosleep gettimeofday nanosleep time "
    "close dup dup2 dup3 fstat lseek newfstatat pread64 read readv statx write writev "
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd2 pipe pipe2 poll ppoll "
    "pselect6 select signalfd4 timerfd_create timerfd_settime "
    "accept accept4 getpeername getsockname getsockopt recvfrom recvmsg sendmmsg sendmsg sendto setsockopt "
    "shutdown";
constexpr const char* kCallsOnFilesAndIp =
    "access faccessat faccessat2 fstatfs getcwd getdents64 lstat readlink readlinkat stat statfs bind "
    "connect";

class CallFilter {
 public:
  void allow_each(const char* names) {
    for (const auto name : absl::StrSplit(names, ' ')) add(std::string{name}.c_str(), nullptr);
  }
  // Only where that argument has `value` in the bits of `mask`.
  void allow_if(const char* name, unsigned argument, uint32_t value, uint32_t mask = UINT32_MAX) {
    const scmp_arg_cmp condition{argument, SCMP_CMP_MASKED_EQ, mask, value};
    add(name, &condition);
  }
  Result<> load() {
    if (error_ == 0) error_ = seccomp_load(context_.get());
    if (error_ != 0) return fail("cannot restrict its system calls: {}", std::strerror(-error_));
    return {};
  }

 private:
  void add(const char* name, const scmp_arg_cmp* condition) {
    const int call = seccomp_syscall_resolve_name(name);
    if (call < 0 || error_ != 0) return;  // Not every processor has every call.
    error_ =
        seccomp_rule_add_array(context_.get(), SCMP_ACT_ALLOW, call, condition != nullptr ? 1 : 0, condition);
  }

  // ENOSYS makes glibc try the older form of a call, such as clone for clone3, whose flags a filter can see.
  std::unique_ptr<void, void (*)(void*)> context_{seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release};
  int error_ = 0;
};

}  // namespace

Result<> drop_capabilities(std::optional<int> kept) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  decltype(held) left{};
  if (kept && ::syscall(SYS_capget, &header, held.data()) == 0) {
    const auto word = static_cast<size_t>(CAP_TO_INDEX(*kept));
    left[word].effective = left[word].permitted = held[word].permitted & (1U << (*kept % 32));
  }
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::syscall(SYS_capset, &header, left.data()) != 0)
    return fail_errno("cannot drop privileges");
  return {};
}

Result<> restrict_system_calls(Reach reach) {
  CallFilter filter;
  filter.allow_each(kCallsOnOwnResources);
  filter.allow_if("clone", 0, CLONE_THREAD, CLONE_THREAD);
  filter.allow_if("tgkill", 0, static_cast<uint32_t>(::getpid()));
  filter.allow_if("prlimit64", 0, 0);
  // Not F_SETOWN, by which a descriptor signals any process of the same user.
  for (const int command : {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL})
    filter.allow_if("fcntl", 1, static_cast<uint32_t>(command));
  // An RDMA device that is open only for reading would still take its own ioctls.
  filter.allow_if("ioctl", 1, FIONBIO);
  filter.allow_if("ioctl", 1, FIONREAD);
  if (reach == Reach::files_and_ip) {
    filter.allow_each(kCallsOnFilesAndIp);
    constexpr uint32_t kChangesFile = O_ACCMODE | O_CREAT | O_TRUNC;
    filter.allow_if("open", 1, O_RDONLY, kChangesFile);
    filter.allow_if("openat", 2, O_RDONLY, kChangesFile);
    filter.allow_if("socket", 0, AF_INET);
    filter.allow_if("socket", 0, AF_INET6);
    // For libcurl's resolver thread. One of a pair of datagram sockets could send to any other.
    filter.allow_if("socketpair", 1, SOCK_STREAM, ~uint32_t{SOCK_CLOEXEC | SOCK_NONBLOCK});
  }
  return filter.load();
}

}  // namespace acmd
