// Where a host gets the fabric map's files from.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/ticket.h"
#include "map/format/head.h"

namespace acmd {

// Each fetch ends in bounded time with one call of `done`, and never from within these functions.
class MapLink {
 public:
  using Done = std::function<void(Result<std::vector<uint8_t>>)>;

  virtual ~MapLink() = default;

  // At least one. The others are named by their places in this list.
  virtual const std::vector<std::string>& locations() const = 0;
  virtual map::WallTime wall_now() const = 0;
  // Gives the file.
  virtual Ticket fetch_head(size_t location, PKey partition, Done done) = 0;
  // Gives the version's contents, as a VersionLoader does.
  virtual Ticket fetch_version(size_t location, const map::Head& head, Done done) = 0;
};

}  // namespace acmd
