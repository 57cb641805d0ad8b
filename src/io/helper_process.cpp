#include "io/helper_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/open_descriptors.h"
#include "base/text.h"
#include "io/privileges.h"

namespace acmd {

std::string helper_program(std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(name);
}

Result<HelperProcess> spawn_helper(std::vector<std::string> words, std::optional<int> descriptor) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  HelperProcess helper{.socket = Fd{ends[0]}};
  const Fd theirs{ends[1]};

  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  if (descriptor) ::posix_spawn_file_actions_adddup2(&actions, *descriptor, kHelperDescriptor);
  // The output of whoever started the parent must not live on in it.
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = ::posix_spawn(&helper.pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot start {}: {}", printable(words[0]), std::strerror(error));
  return helper;
}

Result<> become_helper(int last_kept) {
  // Those that the parent inherited, and libibumad's, stay open across exec. close_range() needs Linux 5.9.
  for (const int fd : open_descriptors()) {
    if (fd > last_kept) ::close(fd);
  }
  const Reach reach = last_kept == kHelperDescriptor ? Reach::nothing_new : Reach::files_and_ip;
  return drop_capabilities().and_then([reach] { return restrict_system_calls(reach); });
}

}  // namespace acmd
