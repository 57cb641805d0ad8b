#include "server/mcast/journal_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "io/files.h"

namespace acmd {
namespace {

constexpr off_t kLargestJournal = 256 << 20;

}  // namespace

JournalFile::JournalFile(Log& log, std::string path)
    : log_(log),
      path_(std::move(path)),
      journal_(read(), [this](size_t offset, Bytes slot) { write(offset, slot); }) {}

JournalFile::~JournalFile() {
  if (fd_ && journal_.empty()) ::unlink(path_.c_str());
}

Result<> JournalFile::open() {
  if (fd_) return {};
  return open_for_writing(path_, O_RDWR, 0600).map([this](Fd fd) { fd_ = std::move(fd); });
}

std::vector<uint8_t> JournalFile::read() {
  struct stat status {};
  if (::lstat(path_.c_str(), &status) != 0) return {};
  if (const auto opened = open(); !opened) {
    complain(opened.error());
    return {};
  }
  std::vector<uint8_t> contents(static_cast<size_t>(std::min(status.st_size, kLargestJournal)));
  if (::pread(fd_.get(), contents.data(), contents.size(), 0) != std::ssize(contents)) {
    complain(fail_errno("cannot read {}", printable(path_)).value());
  }
  return contents;
}

void JournalFile::write(size_t offset, Bytes slot) {
  if (const auto opened = open(); !opened) return complain(opened.error());
  if (::pwrite(fd_.get(), slot.data(), slot.size(), static_cast<off_t>(offset)) != std::ssize(slot)) {
    complain(fail_errno("cannot write {}", printable(path_)).value());
  }
}

void JournalFile::complain(const std::string& error) {
  log_.warning(Topic::daemon, "multicast memberships may not be carried over a restart: {}", error);
}

}  // namespace acmd
