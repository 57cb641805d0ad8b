#include "apps/acmd-setup/daemon_access.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <set>

#include "apps/acmd-setup/wait.h"
#include "io/files.h"
#include "io/run_dir.h"
#include "keeper/keeper_process.h"
#include "server/librdmacm/connections.h"

namespace acmd::setup {
namespace {

namespace fs = std::filesystem;

constexpr Account kRoot;
constexpr std::array kClientNames{kLibrdmacmSocket, kLibrdmacmPortFile, kToolPortFile, kToolSocket};

std::string in_run(const char* name) { return std::string{"/run"} + name; }
std::string in_own_folder(const char* name) { return in_run(kOwnFolder) + name; }
std::string link_target(const char* name) { return fmt::format("{}{}", kOwnFolder + 1, name); }
std::string lock_path(const Options& options) { return options.lock_file.value_or(in_run(kLockFile)); }

bool is_linked(const char* name) {
  std::error_code ignored;
  return fs::read_symlink(in_run(name), ignored) == link_target(name);
}

Result<> make_link(const char* name) {
  return publish_link(in_run(name), link_target(name)).map([](OwnedPath link) { link.release(); });
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator{folder, ignored}, fs::directory_iterator{}};
}

// It passes over what is missing, links of either kind, and devices such as a log in /dev/null.
Result<> give(const std::string& path, Account owner) {
  const Fd fd{::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0 || status.st_uid == owner.uid) return {};
  const bool plain = (S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode)) && status.st_nlink == 1;
  if (!plain && path != in_run(kOwnFolder)) return {};
  // The group stays: a site may read the log by it.
  if (::fchownat(fd.get(), "", owner.uid, static_cast<gid_t>(-1), AT_EMPTY_PATH) != 0)
    return fail_errno("cannot change the owner of {}", printable(path));
  return {};
}

Result<> create_for(const std::string& path, mode_t mode, Account owner) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) {
    if (const auto made = open_for_writing(path, O_WRONLY, mode); !made) return tl::unexpected(made.error());
  }
  return give(path, owner);
}

Result<> give_own_folder(Account owner) {
  Result<> given = give(in_run(kOwnFolder), owner);
  for (const fs::path& file : files_in(in_run(kOwnFolder))) {
    if (given) given = give(file, owner);
  }
  return given;
}

std::optional<std::string> log_path(const Options& options) {
  // The other targets are "stdout" and "stderr".
  return options.log_file && options.log_file->starts_with('/') ? options.log_file : std::nullopt;
}

// A crashed daemon's keeper holds the lock for a moment longer.
Result<LockFile> lock_out_daemons(const Options& options) {
  // In a folder such as /run/lock, fs.protected_regular keeps even root from opening another user's file.
  std::ignore = give(lock_path(options), kRoot);
  Result<LockFile> lock;
  soon([&] { return (lock = LockFile::acquire(lock_path(options))).has_value(); });
  return lock;
}

void remove_client_names() {
  for (const char* name : kClientNames) {
    if (is_linked(name)) ::unlink(in_run(name).c_str());
    ::unlink(in_own_folder(name).c_str());
  }
}

Result<> link_names() {
  remove_client_names();
  // The keeper of a daemon that ran as root may hold jobs' connections. A socket still works when it is
  // moved.
  std::error_code ignored;
  if (fs::is_socket(fs::symlink_status(in_run(kKeeperSocket), ignored)))
    fs::rename(in_run(kKeeperSocket), in_own_folder(kKeeperSocket), ignored);
  Result<> linked = make_link(kKeeperSocket);
  for (const char* name : kClientNames) {
    const bool of_socket_unit = std::string_view{name} == kToolSocket && fs::exists(in_run(name), ignored);
    if (linked && !of_socket_unit) linked = make_link(name);
  }
  return linked;
}

Result<> add_to_acls(Account user, const char* rights, const std::set<fs::path>& files) {
  if (files.empty()) return {};
  std::vector<std::string> words{"setfacl", "-m", fmt::format("u:{}:{}", user.uid, rights), "--"};
  words.insert(words.end(), files.begin(), files.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = ::posix_spawnp(&child, "setfacl", nullptr, nullptr, arguments.data(), environ))
    return fail("cannot run setfacl, of the package acl: {}", std::strerror(error));
  int status = 0;
  if (::waitpid(child, &status, 0) != child || status != 0) return fail("setfacl has failed");
  return {};
}

std::set<fs::path> rdma_devices() {
  std::set<fs::path> devices;
  for (const fs::path& device : files_in("/dev/infiniband")) {
    const std::string name = device.filename();
    if (name.starts_with("umad") || name.starts_with("uverbs") || name == "rdma_cm") devices.insert(device);
  }
  return devices;
}

// Those of root's that not all may read, as under a umask of 077. Of their folders, only those in /etc.
std::set<fs::path> private_configuration(const Configuration& configuration) {
  const Options& options = configuration.options;
  std::vector<fs::path> files = files_in(fs::path{kConfigDirectory} / kOptionFolderName);
  for (const auto& file : {configuration.option_file, configuration.address_file, options.fabric_map_ca,
                           std::optional{options.addr_data_file}, std::optional{options.route_data_file}}) {
    if (file) files.emplace_back(*file);
  }
  std::set<fs::path> closed;
  const auto note = [&](const fs::path& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0 && status.st_uid == 0 && (status.st_mode & S_IROTH) == 0)
      closed.insert(path);
  };
  for (const fs::path& file : files) {
    note(file);
    for (fs::path up = file.parent_path(); up.native().starts_with("/etc/"); up = up.parent_path()) note(up);
  }
  return closed;
}

}  // namespace

Result<> lend_run_files(const Options& options, Account user) {
  Result<> done = lock_out_daemons(options).and_then([&](const LockFile&) {
    return give_own_folder(kRoot)
        .and_then([] { return make_directory(in_run(kOwnFolder)); })
        .map([](OwnedPath folder) { folder.release(); })
        .and_then(link_names)
        .and_then([&] { return give_own_folder(user); });
  });
  return done.and_then([&] { return create_for(lock_path(options), 0640, user); });
}

Result<> grant_devices(Account user) { return add_to_acls(user, "rw", rdma_devices()); }

void grant_access(const Configuration& configuration, Account user) {
  const std::optional<std::string> log = log_path(configuration.options);
  for (const Result<>& granted : {log ? create_for(*log, 0644, user) : Result<>{}, grant_devices(user),
                                  add_to_acls(user, "rX", private_configuration(configuration))}) {
    if (!granted) fmt::print(stderr, "acmd-setup: warning: {}\n", granted.error());
  }
}

// The link to the keeper's socket stays, for whichever daemon comes next.
Result<> take_files_back(const Options& options) {
  return lock_out_daemons(options).and_then([&](const LockFile&) {
    remove_client_names();
    const std::optional<std::string> log = log_path(options);
    return give_own_folder(kRoot).and_then([&] { return log ? give(*log, kRoot) : Result<>{}; });
  });
}

}  // namespace acmd::setup
