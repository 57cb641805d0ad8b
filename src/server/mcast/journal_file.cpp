#include "server/mcast/journal_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "io/files.h"
#include "server/mcast/member_connections.h"

namespace acmd {
namespace {

constexpr off_t kLargestJournal = 256 << 20;

}  // namespace

JournalFile::JournalFile(Log& log, std::string path, Fd copy)
    : log_(log),
      path_(std::move(path)),
      copy_(std::move(copy)),
      journal_(recover(), [this](size_t offset, Bytes slot) {
        if (!file_) open();
        write(copy_, offset, slot);
        write(file_, offset, slot);
      }) {
  if (journal_.damaged() == 0) return;
  log_.warning(Topic::daemon,
               "{} has {} damaged entries: the SA may keep this host in groups that have no member here, "
               "until the port goes down or the SM changes",
               printable(path_), journal_.damaged());
}

JournalFile::~JournalFile() {
  if (!journal_.empty()) {
    recover();
    copy_.release();
  } else if (file_) {
    ::unlink(path_.c_str());
  }
}

// Returns the journal's contents, and sees to it that the file and the copy both have them.
std::vector<uint8_t> JournalFile::recover() {
  std::vector<uint8_t> copied = read(copy_);
  struct stat status {};
  const bool exists = ::lstat(path_.c_str(), &status) == 0;
  if (!exists && copied.empty()) return {};
  open();
  std::vector<uint8_t> filed = read(file_);
  if (copied.empty()) {
    write(copy_, 0, filed);
    return filed;
  }
  if (filed != copied) {
    log_.warning(Topic::daemon, "{} was {}, and is restored from its copy in memory", printable(path_),
                 exists ? "damaged" : "gone");
    write(file_, 0, copied);
    if (file_ && ::ftruncate(file_.get(), std::ssize(copied)) != 0)
      complain(fail_errno("cannot shorten {}", printable(path_)).value());
  }
  return copied;
}

void JournalFile::open() {
  if (!copy_) copy_ = Fd{::memfd_create(kJournalCopy, MFD_CLOEXEC)};
  auto opened = open_for_writing(path_, O_RDWR, 0600);
  if (!opened) return complain(opened.error());
  file_ = std::move(*opened);
}

std::vector<uint8_t> JournalFile::read(const Fd& fd) {
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) return {};
  std::vector<uint8_t> contents(static_cast<size_t>(std::min(status.st_size, kLargestJournal)));
  if (::pread(fd.get(), contents.data(), contents.size(), 0) != std::ssize(contents))
    complain(fail_errno("cannot read {}", printable(path_)).value());
  return contents;
}

void JournalFile::write(const Fd& fd, size_t offset, Bytes bytes) {
  if (fd && ::pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes))
    complain(fail_errno("cannot write {}", printable(path_)).value());
}

void JournalFile::complain(const std::string& error) {
  log_.warning(Topic::daemon, "multicast memberships may not be carried over a restart: {}", error);
}

}  // namespace acmd
