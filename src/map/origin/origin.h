// The places from which the map's files can be read.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace acmd {

class Origin {
 public:
  virtual ~Origin() = default;
  // `path` is "FOLDER/FILE". A file of more than `limit` bytes is refused before it is all read.
  virtual Result<std::vector<uint8_t>> read(const std::string& path, size_t limit, long timeout_ms) = 0;
};

// It takes only what nobody but root, or the user that it runs as, can have written.
std::unique_ptr<Origin> folder_origin(std::string folder);
// With no `ca_file`, it trusts the system's authorities. `on_silence` is called for each map::kSilence in
// which a read has waited for the server in vain.
std::unique_ptr<Origin> web_origin(
    std::string url, std::string ca_file, std::function<void()> on_silence = [] {});

}  // namespace acmd
