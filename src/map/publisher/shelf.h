// Where the publisher's files go.
#pragma once

#include <optional>

#include "map/format/content.h"
#include "map/format/head.h"

namespace acmd::publisher {

class Shelf {
 public:
  virtual ~Shelf() = default;

  // Stores the version that the head names, unless it is there, and then the head. After a failure the head
  // before and its version are still whole.
  virtual Result<> put(const map::Head& head, Bytes version_file) = 0;
  // What the partition's head names, however old it is.
  virtual std::optional<map::Content> last(PKey partition) = 0;
};

}  // namespace acmd::publisher
