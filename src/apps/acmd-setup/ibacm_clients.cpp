#include "apps/acmd-setup/ibacm_clients.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "apps/acmd-setup/systemd_scope.h"
#include "apps/acmd-setup/wait.h"
#include "base/open_descriptors.h"
#include "io/quota.h"
#include "io/socket.h"
#include "keeper/keeper_watch.h"
#include "server/librdmacm/connections.h"

#ifndef SYS_pidfd_getfd  // The headers of Linux before 5.6.
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

namespace acmd::setup {
namespace {

std::filesystem::path in_proc(pid_t pid, const char* name) { return fmt::format("/proc/{}/{}", pid, name); }

// Not by its process name: acmd may have been started under ibacm's.
bool is_ibacm(pid_t pid) {
  std::error_code ignored;
  const auto program = std::filesystem::read_symlink(in_proc(pid, "exe"), ignored).filename();
  return program == "ibacm" || program == "ibacm (deleted)";
}

bool is_frozen(pid_t pid) {
  std::string line;
  std::getline(std::ifstream{in_proc(pid, "stat")}, line);
  return line.find(") T ") != std::string::npos;
}

// Also those that it has not accepted yet.
Result<std::vector<Fd>> copy_connections(pid_t ibacm) {
  const Fd process{static_cast<int>(::syscall(SYS_pidfd_open, ibacm, 0))};
  std::vector<Fd> connections;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator{in_proc(ibacm, "fd"), error}) {
    const int number = std::stoi(entry.path().filename());
    Fd copy{process ? static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), number, 0)) : -1};
    if (!copy) return fail_errno("cannot copy its connections, which needs Linux 5.6");
    if (!local_path(copy.get()).starts_with('/') && local_port(copy.get()) == 0) continue;
    if (!is_listener(copy.get())) {
      connections.push_back(std::move(copy));
      continue;
    }
    for (pollfd queue{copy.get(), POLLIN, 0}; ::poll(&queue, 1, 0) > 0;) {
      if (!connections.emplace_back(::accept(copy.get(), nullptr, nullptr)))
        return fail_errno("cannot accept its clients");
    }
  }
  if (error) return fail("cannot list its connections: {}", error.message());
  return connections;
}

// Until each client has closed its end.
[[noreturn]] void hold(const std::vector<Fd>& connections, Account user) {
  ::setsid();
  ::prctl(PR_SET_NAME, kKeeperName);
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  // A package manager waits for the end of our output.
  for (const int fd : open_descriptors()) {
    if (std::ranges::find(connections, fd, &Fd::get) == connections.end()) ::close(fd);
  }
  if (::chdir("/") != 0 || ::setgroups(0, nullptr) != 0 || ::setgid(user.gid) != 0 || ::setuid(user.uid) != 0)
    std::_Exit(EXIT_FAILURE);
  std::vector<pollfd> open(connections.size());
  std::ranges::transform(connections, open.begin(), [](const Fd& fd) { return pollfd{fd.get(), POLLIN, 0}; });
  while (!open.empty()) {
    if (::poll(open.data(), open.size(), -1) <= 0) continue;
    std::erase_if(open, [](const pollfd& each) {
      std::array<char, 4096> discarded{};
      if (each.revents == 0) return false;
      const ssize_t size = ::recv(each.fd, discarded.data(), discarded.size(), MSG_DONTWAIT);
      if (size > 0 || (size < 0 && errno == EAGAIN)) return false;
      ::close(each.fd);
      return true;
    });
  }
  std::_Exit(EXIT_SUCCESS);
}

Result<> start_holder(const std::vector<Fd>& connections) {
  if (connections.empty()) return {};
  const Result<Account> user = Account::named("acmd");
  if (!user) return tl::unexpected(user.error());
  const pid_t holder = ::fork();
  if (holder < 0) return fail_errno("cannot fork");
  if (holder == 0) hold(connections, *user);
  // Or it would end with ibacm's unit, or with the administrator's session.
  if (Result<> moved = move_to_scope(holder); !moved) {
    ::kill(holder, SIGKILL);
    return moved;
  }
  for (const Fd& connection : connections) let_go(connection.get());
  return {};
}

}  // namespace

Result<> stop_ibacm_sparing_clients(pid_t ibacm) {
  if (!is_ibacm(ibacm)) return {};
  raise_descriptor_limit();
  // So that it takes no further client, and sends no half of a reply.
  ::kill(ibacm, SIGSTOP);
  soon([ibacm] { return is_frozen(ibacm); });
  const Result<> held = copy_connections(ibacm).and_then(start_holder);
  if (held) ::kill(ibacm, SIGTERM);
  ::kill(ibacm, SIGCONT);
  if (held) return {};
  return fail("stopping ibacm would kill the programs that use it: {}. Drain this host, and stop ibacm first",
              held.error());
}

}  // namespace acmd::setup
