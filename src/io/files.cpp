#include "io/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/number.h"
#include "base/text.h"

namespace acmd {
namespace {

bool write_whole(int fd, std::string_view content) {
  return ::write(fd, content.data(), content.size()) == static_cast<ssize_t>(content.size());
}

bool names_file(const std::string& path, int fd) {
  struct stat named {};
  struct stat opened {};
  return ::lstat(path.c_str(), &named) == 0 && ::fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

// " as process 4242", where the file says so.
std::string lock_holder(int fd) {
  std::array<char, 16> text{};
  if (::pread(fd, text.data(), text.size() - 1, 0) <= 0) return {};
  const std::string_view line{text.data()};
  const auto pid = parse_number<unsigned>(line.substr(0, line.find('\n')));
  return pid ? fmt::format(" as process {}", *pid) : std::string{};
}

}  // namespace

OwnedPath::OwnedPath(std::string path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return;
  path_ = std::move(path);
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

OwnedPath& OwnedPath::operator=(OwnedPath&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(device_, other.device_);
  std::swap(inode_, other.inode_);
  return *this;
}

OwnedPath::~OwnedPath() {
  struct stat status {};
  if (path_.empty() || ::lstat(path_.c_str(), &status) != 0) return;
  if (status.st_dev == device_ && status.st_ino == inode_) std::remove(path_.c_str());
}

Result<Fd> open_for_writing(const std::string& path, int flags, mode_t mode) {
  // Without O_NONBLOCK, a planted FIFO would hold us here.
  Fd fd{::open(path.c_str(), flags | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode)};
  if (!fd && errno == ELOOP) return fail("will not write to {}: it is a symbolic link", printable(path));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) return fail_errno("cannot open {}", printable(path));
  if (S_ISCHR(status.st_mode)) return fd;
  if (!S_ISREG(status.st_mode))
    return fail("will not write to {}: it is not a regular file", printable(path));
  if (status.st_nlink > 1) return fail("will not write to {}: it is a hard link", printable(path));
  // Stock ibacm can leave such a file.
  if ((status.st_mode & S_IWOTH) != 0 && ::fchmod(fd.get(), status.st_mode & 0775) != 0) {
    return fail_errno("anyone can write to {}, and that cannot be changed", printable(path));
  }
  return fd;
}

Result<OwnedPath> publish_file(const std::string& path, std::string_view content) {
  std::string draft = path + ".XXXXXX";
  const Fd fd{::mkostemp(draft.data(), O_CLOEXEC)};
  if (!fd) return fail_errno("cannot create {}", printable(path));
  const OwnedPath unless_renamed{draft};
  if (::fchmod(fd.get(), 0644) != 0 || !write_whole(fd.get(), content) ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    return fail_errno("cannot write {}", printable(path));
  }
  return OwnedPath{path};
}

Result<OwnedPath> publish_link(const std::string& path, const std::string& target) {
  ::unlink(path.c_str());
  if (::symlink(target.c_str(), path.c_str()) != 0) return fail_errno("cannot create {}", printable(path));
  return OwnedPath{path};
}

Result<OwnedPath> make_directory(const std::string& path) {
  const mode_t mask = ::umask(0);
  const int made = ::mkdir(path.c_str(), 0755);
  ::umask(mask);
  struct stat status {};
  if ((made != 0 && errno != EEXIST) || ::lstat(path.c_str(), &status) != 0) {
    return fail_errno("cannot create {}", printable(path));
  }
  if (!S_ISDIR(status.st_mode)) return fail("will not use {}: it is not a directory", printable(path));
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail("will not use {}: another user can change it", printable(path));
  }
  return made == 0 ? OwnedPath{path} : OwnedPath{};
}

Result<LockFile> LockFile::acquire(const std::string& path) {
  for (;;) {
    // Whoever can read the file can lock it, and so keep the daemon from starting.
    auto fd = open_for_writing(path, O_RDWR, 0640);
    if (!fd) return tl::unexpected(fd.error());
    struct stat status {};
    if (::fstat(fd->get(), &status) != 0 || !S_ISREG(status.st_mode)) {
      return fail("cannot lock {}: it is not a regular file", printable(path));
    }
    struct flock whole_file {};
    whole_file.l_type = F_WRLCK;
    if (::fcntl(fd->get(), F_OFD_SETLK, &whole_file) != 0) {
      if (errno != EAGAIN && errno != EACCES) return fail_errno("cannot lock {}", printable(path));
      return fail("acmd or ibacm is already running{}: {} is locked", lock_holder(fd->get()),
                  printable(path));
    }
    // Its last holder has removed the file since we opened it.
    if (!names_file(path, fd->get())) continue;
    if (::ftruncate(fd->get(), 0) != 0 || !write_whole(fd->get(), fmt::format("{}\n", ::getpid()))) {
      return fail_errno("cannot write {}", printable(path));
    }
    LockFile lock;
    lock.fd_ = std::move(*fd);
    lock.path_ = OwnedPath{path};
    return lock;
  }
}

}  // namespace acmd
