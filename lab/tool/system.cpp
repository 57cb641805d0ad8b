#include "tool/system.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <charconv>
#include <csignal>

namespace lab {

std::string read_text(const fs::path& path) {
  constexpr size_t kLimit = 64 << 20;
  const std::string what = "read " + path.string();
  const Fd file{check(open(path.c_str(), O_RDONLY | O_CLOEXEC), what)};
  std::string text;
  char block[65536];
  while (const ssize_t size = check(read(file.get(), block, sizeof block), what)) {
    text.append(block, static_cast<size_t>(size));
    if (text.size() > kLimit) fail("{} is larger than 64 MB", path.string());
  }
  if (text.find('\0') != std::string::npos) fail("{} is not UTF-8 text", path.string());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::erase(text, '\r');
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

void write_text(const fs::path& path, std::string_view text) {
  const std::string what = "write " + path.string();
  const Fd file{check(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), what)};
  while (!text.empty()) {
    text.remove_prefix(static_cast<size_t>(check(write(file.get(), text.data(), text.size()), what)));
  }
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start; (start = text.find_first_not_of(separators)) != std::string_view::npos;) {
    text.remove_prefix(start);
    text.remove_prefix(parts.emplace_back(text.substr(0, text.find_first_of(separators))).size());
  }
  return parts;
}

std::string printable(std::string_view text) {
  std::string result{text};
  std::ranges::replace_if(
      result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && isalnum(name[0]) &&
         std::ranges::all_of(name, [](char c) { return isalnum(c) || c == '_' || c == '-' || c == '.'; });
}

std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

uint64_t parse_number(std::string_view text, std::string_view what, uint64_t limit, int base) {
  std::string_view digits = text;
  const bool prefixed = digits.starts_with("0x") || digits.starts_with("0X");
  if (prefixed) digits.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, prefixed || base ? 16 : 10);
  if (error != std::errc{} || end != digits.end() || value > limit) {
    fail("{} must be a number from 0 to {}, not '{}'", what,
         base ? fmt::format("{:#x}", limit) : std::to_string(limit), printable(text));
  }
  return value;
}

std::string to_hex(View bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

Bytes from_hex(std::string_view text) {
  if (text.size() % 2 != 0) fail("the data has an odd number of hexadecimal digits");
  Bytes bytes;
  for (; !text.empty(); text.remove_prefix(2)) {
    bytes.push_back(static_cast<uint8_t>(parse_number(text.substr(0, 2), "a byte of the data", 0xFF, 16)));
  }
  return bytes;
}

std::string gid_text(const Gid& gid) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(AF_INET6, gid.data(), text, sizeof text);
}

Pipe make_pipe() {
  int ends[2];
  check(pipe2(ends, O_CLOEXEC), "make a pipe");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

Fd listen_on(const fs::path& path, mode_t mode) {
  const std::string what = "listen on " + path.string();
  // By way of its folder, whose path may be too long for a socket address.
  const Fd folder{check(open(path.parent_path().c_str(), O_PATH | O_CLOEXEC), what)};
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", folder.get(), path.filename().string())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd{check(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), what)};
  check(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), what);
  check(chmod(path.c_str(), mode), what);
  check(listen(fd.get(), SOMAXCONN), what);
  return fd;
}

fs::path find_program(const std::string& name, std::string_view package) {
  const char* path = getenv("PATH");
  for (const auto& folder : split(fmt::format("{}:/usr/sbin:/sbin", path ? path : "/usr/bin"), ":")) {
    auto candidate = fs::absolute(folder) / name;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  fail("{} is missing: install the package {}", name, package);
}

void execute(const std::vector<std::string>& words) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](auto& word) { return const_cast<char*>(word.c_str()); });
  execvp(argv[0], argv.data());
  const int error = errno;
  fmt::print(stderr, "acmlab: cannot run {}: {}\n", printable(words[0]), strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

pid_t spawn(const std::vector<std::string>& words, const std::vector<int>& descriptors,
            const std::function<void()>& prepare) {
  if (const pid_t child = check(fork(), "start " + words[0])) return child;
  setsid();
  const sigset_t none{};
  sigprocmask(SIG_SETMASK, &none, nullptr);
  prepare();
  const int count = static_cast<int>(descriptors.size());
  std::vector<int> copies = descriptors;
  for (int& fd : copies) fd = fcntl(fd, F_DUPFD, count);
  for (int target = 0; const int fd : copies) dup2(fd, target++);
  closefrom(count);
  execute(words);
}

int exit_code(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

}  // namespace lab
