#include "opensm/finder.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/fd.h"
#include "base/number.h"

namespace acmd::opensm {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kDefaultSaKey = 1;
constexpr size_t kMaxText = 1 << 20;
// The folder of its default files is compiled in: Debian's and NVIDIA's, Red Hat's, and that of a build from
// source.
constexpr std::array kConfigFolders{"/etc/opensm", "/etc/rdma", "/usr/local/etc/opensm"};
constexpr std::array kKnownPrograms{"opensm", "/sbin/opensm", "/usr/sbin/opensm", "/usr/local/sbin/opensm"};
// UFM names its files, and its container has this folder from the host.
constexpr std::string_view kUfmFolder = "/opt/ufm/";

// Files in /proc have no size.
Result<std::string> read_text(const fs::path& path) {
  const Fd fd{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t size = 0;
       fd && text.size() <= kMaxText && (size = ::read(fd.get(), block.data(), block.size())) >= 0;) {
    if (size == 0) return text;
    text.append(block.data(), static_cast<size_t>(size));
  }
  if (text.size() > kMaxText) errno = EFBIG;
  return fail_errno("cannot read {}", printable(path.string()));
}

std::string field_of(const std::string& line, size_t index) {
  const std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
  return index < fields.size() ? fields[index] : "";
}

std::string line_where(const fs::path& file, size_t field, std::string_view value) {
  const std::vector<std::string> lines = absl::StrSplit(read_text(file).value_or(""), '\n');
  const auto found =
      std::ranges::find_if(lines, [&](const std::string& line) { return field_of(line, field) == value; });
  return found == lines.end() ? "" : *found;
}

// In ticks since the boot: field 22 of proc_pid_stat(5). Empty where it is no OpenSM.
std::string start_of(const fs::path& process) {
  const std::string stat = read_text(process / "stat").value_or("");
  return field_of(stat, 1) == "(opensm)" && field_of(stat, 2) != "Z" ? field_of(stat, 21) : "";
}

// Any user can start a program of that name, and through a link even a set-user-ID one. Those have one
// thread.
bool is_genuine(const fs::path& process) {
  struct stat status {};
  return ::stat(process.c_str(), &status) == 0 && (status.st_uid == 0 || status.st_uid == ::geteuid()) &&
         parse_number<unsigned>(field_of(read_text(process / "stat").value_or(""), 19)) > 1U;
}

// The device and folder of its root.
std::string root_of(const fs::path& process) {
  const std::string mount = line_where(process / "mountinfo", 4, "/");
  return field_of(mount, 2) + field_of(mount, 3);
}

bool changed_since(const fs::path& file, const fs::path& proc, const std::string& started) {
  constexpr uint64_t kRounding = 2;
  const auto boot = parse_number<uint64_t>(field_of(line_where(proc / "stat", 0, "btime"), 1));
  const uint64_t seconds =
      parse_number<uint64_t>(started).value_or(0) / static_cast<uint64_t>(::sysconf(_SC_CLK_TCK));
  struct stat status {};
  return ::stat(file.c_str(), &status) != 0 ||
         std::cmp_greater(status.st_mtime, boot.value_or(0) + seconds + kRounding);
}

template <class T>
void agree(std::optional<Result<T>>& all, const Result<T>& one) {
  all =
      !all || *all == one ? one : fail("several SMs run on this host, and none names this port by its GUID");
}

}  // namespace

Result<fs::path> Finder::default_file(const char* name) const {
  fs::path found;
  for (const fs::path folder : kConfigFolders) {
    std::error_code error;
    if (!fs::exists(below_root(folder / name), error) && !error) continue;
    if (!found.empty()) return fail("the SM may use {} or {}", found.string(), (folder / name).string());
    found = folder / name;
  }
  return found;
}

Result<Options> Finder::read_options(const fs::path& file) const {
  return file.empty() ? Options{} : read_text(below_root(file)).map(Options::from_file);
}

Finder::Process Finder::examine(const fs::path& folder) const {
  const std::string words = read_text(folder / "cmdline").value_or("");
  const Options arguments = Options::from_arguments(words);
  const bool in_container = root_of(folder) != root_of(folder.parent_path() / "self");
  const auto locate = [&](const std::optional<std::string>& name,
                          const char* default_name) -> Result<fs::path> {
    if (name && name->empty()) return fs::path{};
    if (in_container && !name.value_or("").starts_with(kUfmFolder)) return fail("the SM runs in a container");
    if (!name) {
      if (std::ranges::count(kKnownPrograms, words.substr(0, words.find('\0'))) == 0)
        return fail("the SM is not from a known package, and names no {}", default_name);
      return default_file(default_name);
    }
    if (name->starts_with('/')) return fs::path{*name};
    std::error_code error;
    const fs::path directory = fs::read_symlink(folder / "cwd", error);
    if (error) return fail("cannot tell where the SM's {} is: {}", printable(*name), error.message());
    return directory / *name;
  };

  Process process{.folder = folder,
                  .started = start_of(folder),
                  .config_file = locate(arguments.config_file, "opensm.conf")};
  const Result<Options> file =
      process.config_file.and_then([this](const fs::path& path) { return read_options(path); });
  process.port = arguments.guid.value_or(file.value_or(Options{}).guid.value_or(Guid{}));
  process.engine_chooses_sls =
      choose_sls(arguments.routing_engines.value_or(file.value_or(Options{}).routing_engines.value_or("")));
  if (!arguments.policy_file && !file) {
    process.policy_file = tl::unexpected(file.error());
  } else if (!arguments.policy_file && !process.config_file->empty() &&
             changed_since(below_root(*process.config_file), folder.parent_path(), process.started)) {
    process.policy_file =
        fail("{} has changed since the SM started", printable(process.config_file->string()));
  } else {
    const std::optional<std::string>& name =
        arguments.policy_file ? arguments.policy_file : file->policy_file;
    process.policy_file = locate(name, "qos-policy.conf");
    process.default_policy = !name && process.policy_file;
  }
  return process;
}

void Finder::scan(Guid port) {
  processes_.clear();
  port_ = port;
  std::error_code error;
  for (fs::directory_iterator each{root_ / "proc", error}; !error && each != end(each);
       each.increment(error)) {
    const fs::path& folder = each->path();
    if (parse_number<unsigned>(folder.filename().string()) && !start_of(folder).empty() && is_genuine(folder))
      processes_.push_back(examine(folder));
  }
  const bool named = std::ranges::count(processes_, port, &Process::port) > 0;
  std::erase_if(processes_, [&](const Process& each) { return each.port != (named ? port : Guid{}); });
}

// OpenSM looks for the file at each sweep, and does without where there is none.
Result<fs::path> Finder::policy_now(const Process& process) const {
  return (process.default_policy ? default_file("qos-policy.conf") : process.policy_file)
      .and_then([this](const fs::path& file) -> Result<fs::path> {
        std::error_code error;
        if (file.empty() || fs::exists(below_root(file), error) || error)
          return file.empty() ? file : below_root(file);
        // The unit hides such folders as /root and /tmp.
        const std::string& name = file.native();
        if (name.starts_with("/etc/") || name.starts_with("/usr/") || name.starts_with("/opt/"))
          return fs::path{};
        return fail("the SM's {} is not to be seen", printable(name));
      });
}

Configuration Finder::find(Guid port) {
  const auto runs = [](const Process& each) { return start_of(each.folder) == each.started; };
  if (processes_.empty() || port != port_ || !std::ranges::all_of(processes_, runs)) scan(port);
  std::optional<Result<uint64_t>> key;
  std::optional<Result<fs::path>> policy;
  for (const Process& process : processes_) {
    agree(key, process.config_file.and_then([this](const fs::path& path) { return read_options(path); })
                   .map([](const Options& options) { return options.sa_key.value_or(kDefaultSaKey); }));
    agree(policy, policy_now(process));
  }
  const auto none = fail("no process of this port's SM is to be seen");
  return {key.value_or(none), policy.value_or(none),
          std::ranges::any_of(processes_, &Process::engine_chooses_sls)};
}

}  // namespace acmd::opensm
