#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "map/origin/origin.h"

namespace acmd {
namespace {

// The publisher's user, whose number may differ from host to host: the system account to which root has given
// the folder. Else 0.
uid_t publisher_of(const std::string& folder) {
  constexpr uid_t kFirstPerson = 1000;  // UID_MIN in login.defs(5).
  struct stat status {};
  struct stat parent {};
  if (::stat(folder.c_str(), &status) != 0 || ::stat((folder + "/..").c_str(), &parent) != 0) return 0;
  const bool given_by_root = parent.st_uid == 0 && (parent.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return given_by_root && status.st_uid < kFirstPerson ? status.st_uid : 0;
}

class FolderOrigin final : public Origin {
 public:
  explicit FolderOrigin(std::string folder) : folder_(std::move(folder)) {}

  Result<std::vector<uint8_t>> read(const std::string& path, size_t limit, long /*timeout_ms*/) override {
    struct stat status {};
    const uid_t publisher = publisher_of(folder_);
    // Each step is judged by its descriptor, so nothing can be swapped in between.
    const auto open_within = [&](int parent, const std::string& name, int flags,
                                 std::string_view shown) -> Result<Fd> {
      Fd fd{::openat(parent, name.c_str(), flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
      if (!fd || ::fstat(fd.get(), &status) != 0) return fail_errno("cannot open {}", shown);
      if ((status.st_uid != 0 && status.st_uid != ::geteuid() && status.st_uid != publisher) ||
          (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        return fail("others than root and the publisher can write to {}", shown);
      }
      return fd;
    };
    const std::string partition = path.substr(0, path.find('/'));
    const Result<Fd> file = open_within(AT_FDCWD, folder_, O_DIRECTORY, "the folder")
                                .and_then([&](const Fd& top) {
                                  return open_within(top.get(), partition, O_DIRECTORY, partition);
                                })
                                .and_then([&](const Fd& inner) {
                                  return open_within(inner.get(), path.substr(partition.size() + 1), 0, path);
                                });
    if (!file) return tl::unexpected(file.error());
    if (!S_ISREG(status.st_mode)) return fail("{} is not a regular file", path);
    if (static_cast<size_t>(status.st_size) > limit) return fail("{} is longer than {} bytes", path, limit);
    std::vector<uint8_t> content(static_cast<size_t>(status.st_size));
    const ssize_t size = ::read(file->get(), content.data(), content.size());
    if (size < 0) return fail_errno("cannot read {}", path);
    content.resize(static_cast<size_t>(size));
    return content;
  }

 private:
  std::string folder_;
};

}  // namespace

std::unique_ptr<Origin> folder_origin(std::string folder) {
  return std::make_unique<FolderOrigin>(std::move(folder));
}

}  // namespace acmd
