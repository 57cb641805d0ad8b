// The folder that holds a map.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "map/format/version.h"
#include "map/publisher/map_store.h"

namespace acmd::publisher {

// All of a regular file.
Result<std::vector<uint8_t>> read_whole(const std::filesystem::path& path, size_t limit);

// A version, with the memory that it is read from.
struct Loaded {
  std::vector<uint8_t> contents;
  map::Version version;
};

class Folder final : public MapStore {
 public:
  // A host that has just read a head must still find its version.
  static constexpr Duration kKeepOldVersions = 30s;
  static constexpr Duration kKeepOldPartitions = 24h;
  // A file that a head names is read back so often, and written again if it is damaged.
  static constexpr Duration kCheckInterval = 3s;

  explicit Folder(std::filesystem::path root) : root_(std::move(root)) {}

  std::string name() const { return printable(root_.string()); }
  // Those that have a head, in order.
  Result<std::vector<PKey>> partitions() const;
  Result<map::Head> head(PKey partition) const;
  Result<Loaded> load(const map::Head& head) const;

  // Makes the folder if need be. False while another publisher has it, unless that one has left the folder
  // unchanged for a lease. Call it often: it also tells whether the folder is still ours.
  Result<bool> claim();
  void release() { lock_ = {}; }
  Result<> put(const map::Head& head, VersionFiles files) override;
  // A file beside the map, which hosts do not read.
  Result<> put_note(std::string_view file, std::string_view text) const;
  Result<std::vector<uint8_t>> note(std::string_view file) const;
  // Removes what no head has named for `keep`.
  void tidy(Duration keep = kKeepOldVersions);

  bool withdrawn() const;
  // Both need no claim.
  Result<> withdraw() const;
  Result<> restore() const;
  // Replaces each head by one that names no version.
  Result<> withdraw_heads() const;

 private:
  bool holds_lock() const;
  bool abandoned();
  Result<> keep_whole(const std::filesystem::path& path, Bytes content);

  std::filesystem::path root_;
  Fd lock_;
  // While another has the lock: the folder's date, and since when it has had that.
  std::optional<std::pair<std::pair<time_t, long>, TimePoint>> unchanged_;
  std::map<std::filesystem::path, TimePoint> checked_;  // When each file was last seen to be whole.
  std::map<std::filesystem::path, TimePoint> unused_since_;
};

}  // namespace acmd::publisher
