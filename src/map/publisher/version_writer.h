// Turns a partition's paths into files: a base that seldom changes, and a patch against it.
#pragma once

#include <vector>

#include "map/format/content.h"
#include "map/publisher/map_store.h"

namespace acmd::publisher {

class VersionWriter {
 public:
  // After a failure it has no version.
  Result<> update(map::Content content);
  bool has_version() const { return !base_file_.empty(); }
  // Fills in the names and sizes of the files.
  void name_in(map::Head& head) const;
  VersionFiles files() const;

 private:
  bool try_patch(map::Content content);

  std::vector<uint8_t> latest_;  // The last content, encoded as it came.
  map::Content base_;
  std::vector<uint8_t> base_contents_;
  std::vector<uint8_t> base_file_;
  std::vector<uint8_t> patch_file_;
  map::Digest base_digest_;
  map::Digest patch_digest_;
  size_t patched_bytes_ = 0;  // Of all patches against this base.
};

}  // namespace acmd::publisher
