// Gets the contents of the version that a head names: from one file, or from a base and a patch.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "map/format/head.h"

namespace acmd::map {

class VersionLoader {
 public:
  // Gives the file at a path below the map's location. It may refuse one of more than `size` bytes.
  using Read = std::function<Result<std::vector<uint8_t>>(const std::string& path, size_t size)>;

  // Checks each file's hash, and keeps each partition's base, so that later versions cost only their patches.
  // It takes some milliseconds for 40,000 ports.
  Result<std::vector<uint8_t>> load(const Head& head, const Read& read);

 private:
  struct Base {
    Digest digest;
    std::vector<uint8_t> file;
  };

  std::map<PKey, Base> bases_;
};

}  // namespace acmd::map
