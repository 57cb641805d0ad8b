#include "apps/acmd-map/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "arp/hint_file.h"
#include "io/files.h"
#include "map/format/version_loader.h"

namespace acmd::publisher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockName = ".lock";
constexpr const char* kWithdrawnName = "withdrawn";
constexpr std::string_view kDraftPrefix = ".draft-";

// Nothing is synced: after a loss of power each head has expired, and the publisher writes all anew.
Result<> replace_file(const fs::path& path, Bytes content) {
  std::string draft = path.parent_path() / fmt::format("{}XXXXXX", kDraftPrefix);
  Fd fd{::mkostemp(draft.data(), O_CLOEXEC)};
  const auto failure = [&] { return fail_errno("cannot write {}", printable(path.string())); };
  if (!fd) return failure();
  const OwnedPath unless_renamed{draft};
  while (!content.empty()) {
    const ssize_t size = ::write(fd.get(), content.data(), content.size());
    if (size < 0) return failure();
    content = content.subspan(static_cast<size_t>(size));
  }
  // A shared file system may tell of a full disk only at the close.
  if (::fchmod(fd.get(), 0644) != 0 || ::close(fd.release()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    return failure();
  }
  return {};
}

// All may read it, whatever the umask.
Result<> make_folder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms{0755}, error);
  if (error) return fail("cannot create {}: {}", printable(path.string()), error.message());
  return {};
}

Result<std::vector<fs::path>> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator each{folder, error}; !error && each != end(each); each.increment(error)) {
    entries.push_back(each->path());
  }
  if (error) return fail("cannot read {}: {}", printable(folder.string()), error.message());
  return entries;
}

std::optional<PKey> partition_of(const fs::path& folder) {
  const std::string name = folder.filename();
  const std::optional<PKey> pkey = PKey::parse(name);
  return pkey && name == map::partition_folder(*pkey) ? pkey : std::nullopt;
}

bool is_draft(const fs::path& path) { return path.filename().string().starts_with(kDraftPrefix); }
bool is_version(const fs::path& path) {
  return path.extension() == ".map" && path.stem().string().size() == 2 * map::Digest{}.bytes.size();
}

}  // namespace

Result<std::vector<uint8_t>> read_whole(const fs::path& path, size_t limit) {
  const std::string name = printable(path.string());
  const Fd fd{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) return fail_errno("cannot read {}", name);
  if (!S_ISREG(status.st_mode)) return fail("{} is not a regular file", name);
  if (static_cast<size_t>(status.st_size) > limit) return fail("{} is longer than {} bytes", name, limit);
  std::vector<uint8_t> content(static_cast<size_t>(status.st_size));
  const ssize_t size = ::read(fd.get(), content.data(), content.size());
  if (size < 0) return fail_errno("cannot read {}", name);
  content.resize(static_cast<size_t>(size));
  return content;
}

Result<std::vector<PKey>> Folder::partitions() const {
  return entries_of(root_).map([](const std::vector<fs::path>& entries) {
    std::vector<PKey> found;
    std::error_code ignored;
    for (const fs::path& entry : entries) {
      const std::optional<PKey> partition = partition_of(entry);
      if (partition && fs::exists(entry / "head", ignored)) found.push_back(*partition);
    }
    std::sort(found.begin(), found.end());
    return found;
  });
}

Result<map::Head> Folder::head(PKey partition) const {
  return read_whole(root_ / map::head_path(partition), map::kMaxHeadFile).and_then([&](Bytes file) {
    Result<map::Head> head = map::Head::parse(file);
    if (head && head->partition != partition) head = fail("it is of the partition {}", head->partition);
    return head.map_error([](const std::string& why) { return "its head is not usable: " + why; });
  });
}

Result<Loaded> Folder::load(const map::Head& head) const {
  if (head.withdrawn) return fail("it is withdrawn");
  auto contents = map::VersionLoader{}.load(head, [this](const std::string& path, size_t) {
    return read_whole(root_ / path, map::kMaxVersionSize);
  });
  if (!contents) return tl::unexpected(contents.error());
  const auto version = map::Version::open(*contents, head);
  if (!version) return fail("its version is not usable: {}", version.error());
  return Loaded{std::move(*contents), *version};
}

// These two open their files, since NFS would answer a stat() from its cache.
bool Folder::holds_lock() const {
  const Fd named{lock_ ? ::open((root_ / kLockName).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1};
  struct stat ours {};
  struct stat theirs {};
  return named && ::fstat(lock_.get(), &ours) == 0 && ::fstat(named.get(), &theirs) == 0 &&
         ours.st_ino == theirs.st_ino;
}

// A publisher that runs replaces its metrics every second.
bool Folder::abandoned() {
  const Fd folder{::open(root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  struct stat status {};
  if (!folder || ::fstat(folder.get(), &status) != 0) return false;
  const std::pair date{status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  if (!unchanged_ || unchanged_->first != date) unchanged_.emplace(date, Clock::now());
  return Clock::now() - unchanged_->second >= map::kLease;
}

Result<bool> Folder::claim() {
  if (holds_lock()) return true;
  release();
  if (const Result<> made = make_folder(root_); !made) return tl::unexpected(made.error());
  // Whoever could open it could keep every publisher out.
  Result<Fd> lock = open_for_writing(root_ / kLockName, O_RDWR, 0600);
  if (!lock) return tl::unexpected(lock.error());
  if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno("cannot lock {}", name());
    // The next call makes a new file, and the old one's holder finds that it has lost the folder.
    if (abandoned()) ::unlink((root_ / kLockName).c_str());
    return false;
  }
  unchanged_.reset();
  lock_ = std::move(*lock);
  return true;
}

Result<> Folder::keep_whole(const fs::path& path, Bytes content) {
  const TimePoint now = Clock::now();
  unused_since_.erase(path);
  if (const auto last = checked_.find(path); last != checked_.end() && now - last->second < kCheckInterval)
    return {};
  const auto found = read_whole(path, content.size());
  Result<> done;
  if (!found || !std::ranges::equal(*found, content))
    done = make_folder(path.parent_path()).and_then([&] { return replace_file(path, content); });
  return done.map([&] { checked_[path] = now; });
}

Result<> Folder::put(const map::Head& head, VersionFiles files) {
  if (withdrawn()) return fail("it is withdrawn");
  if (!holds_lock()) return fail("the folder's lock is lost");
  Result<> done;
  if (!files.base.empty()) done = keep_whole(root_ / map::file_path(head.partition, head.base), files.base);
  done = done.and_then([&] {
               return keep_whole(root_ / map::file_path(head.partition, head.version), files.version);
             })
             .and_then([&] { return replace_file(root_ / map::head_path(head.partition), head.to_file()); });
  if (!done) tidy({});  // The disk may be full.
  return done;
}

Result<> Folder::put_note(std::string_view file, std::string_view text) const {
  return replace_file(root_ / file, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

Result<std::vector<uint8_t>> Folder::note(std::string_view file) const {
  return read_whole(root_ / file, map::kMaxVersionSize);
}

void Folder::tidy(Duration keep) {
  const TimePoint now = Clock::now();
  std::map<fs::path, TimePoint> before = std::exchange(unused_since_, {});
  std::erase_if(checked_, [now](const auto& each) { return now - each.second >= kCheckInterval; });
  std::error_code ignored;
  const auto unused = [&](const fs::path& path) {
    const TimePoint since = before.try_emplace(path, now).first->second;
    if (now - since < keep || !fs::remove(path, ignored)) unused_since_[path] = since;
  };
  for (const fs::path& entry : entries_of(root_).value_or(std::vector<fs::path>{})) {
    if (is_draft(entry)) unused(entry);
    const std::optional<PKey> partition = partition_of(entry);
    if (!partition) continue;
    const Result<map::Head> current = head(*partition);
    const bool abandoned = current && map::wall_now() - current->seen > kKeepOldPartitions;
    if (abandoned) fs::remove(entry / "head", ignored);
    // A head that cannot be read just now may still name one of them.
    if (!current && fs::exists(entry / "head", ignored)) continue;
    for (const fs::path& file : entries_of(entry).value_or(std::vector<fs::path>{})) {
      const bool named = current && (file == root_ / map::file_path(*partition, current->version) ||
                                     file == root_ / map::file_path(*partition, current->base));
      if (!named && (is_draft(file) || is_version(file))) unused(file);
    }
    if (current) continue;
    fs::remove(entry / arp::kHintFile, ignored);
    fs::remove(entry, ignored);  // If it is empty.
  }
}

bool Folder::withdrawn() const {
  std::error_code ignored;
  return fs::exists(root_ / kWithdrawnName, ignored);
}

Result<> Folder::withdraw() const {
  // An empty file needs no room. Once it is there, no head is renewed.
  const Result<Fd> mark = open_for_writing(root_ / kWithdrawnName, O_WRONLY, 0644);
  Result<> heads = withdraw_heads();
  return mark.and_then([&](const Fd&) { return std::move(heads); });
}

Result<> Folder::withdraw_heads() const {
  const auto all = partitions();
  if (!all) return tl::unexpected(all.error());
  for (const PKey partition : *all) {
    const fs::path path = root_ / map::head_path(partition);
    const map::Head head{.partition = partition, .seen = map::wall_now(), .withdrawn = true};
    if (!replace_file(path, head.to_file()) && ::unlink(path.c_str()) != 0) {
      return fail_errno("cannot replace {}", printable(path.string()));
    }
  }
  return {};
}

Result<> Folder::restore() const {
  std::error_code error;
  fs::remove(root_ / kWithdrawnName, error);
  if (error) return fail("cannot change {}: {}", name(), error.message());
  return {};
}

}  // namespace acmd::publisher
