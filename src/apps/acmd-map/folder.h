// The folder that holds a map.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "map/format/version.h"
#include "map/publisher/shelf.h"

namespace acmd::publisher {

// All of a regular file.
Result<std::vector<uint8_t>> read_whole(const std::filesystem::path& path, size_t limit);

// A version, with the memory that it is read from.
struct Loaded {
  std::vector<uint8_t> contents;
  map::Version version;
};

class Folder final : public Shelf {
 public:
  // A host that has just read a head must still find its version.
  static constexpr Duration kKeepOldVersions = 30s;
  static constexpr Duration kKeepOldPartitions = 24h;

  explicit Folder(std::filesystem::path root) : root_(std::move(root)) {}

  std::string name() const { return printable(root_.string()); }
  // Those that have a head, in order.
  Result<std::vector<PKey>> partitions() const;
  Result<map::Head> head(PKey partition) const;
  Result<Loaded> load(const map::Head& head) const;

  // Makes the folder if need be. False while another publisher has it. It is ours until this is destroyed.
  Result<bool> claim();
  Result<> put(const map::Head& head, Bytes version_file) override;
  std::optional<map::Content> last(PKey partition) override;
  Result<> put_metrics(std::string_view text) const;
  // Removes what no head has named for `keep`.
  void tidy(Duration keep = kKeepOldVersions);

  bool withdrawn() const;
  // Both need no claim.
  Result<> withdraw() const;
  Result<> restore() const;
  // Replaces each head by one that names no version.
  Result<> withdraw_heads() const;

 private:
  std::filesystem::path root_;
  Fd lock_;
  std::map<PKey, map::Digest> written_;
  std::map<std::filesystem::path, TimePoint> unused_since_;
};

}  // namespace acmd::publisher
