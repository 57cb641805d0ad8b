// Keeps a partition's files from all who lack its secret, on plain HTTP and in caches. The secret itself
// never leaves the MADs: the files' folder is named by one hash of it, and they are encrypted with another.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace acmd::map {

class Seal {
 public:
  // What seal() adds.
  static constexpr size_t kOverhead = 40;

  // As Secret::to_string() gives it.
  explicit Seal(std::string_view secret);

  const std::string& folder() const { return folder_; }
  std::vector<uint8_t> seal(Bytes file) const;
  Result<std::vector<uint8_t>> open(Bytes sealed) const;

 private:
  std::array<uint8_t, 32> key_{};
  std::string folder_;
};

}  // namespace acmd::map
