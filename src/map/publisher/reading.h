// One row or column, as the SA gave it.
#pragma once

#include <vector>

#include "map/format/content.h"
#include "map/publisher/grid.h"

namespace acmd::publisher {

// Names a row or a column.
struct LineId {
  bool operator==(const LineId&) const = default;

  PKey partition;
  size_t plane = 0;
  Axis axis = Axis::row;
  map::End end;
};

struct Reading {
  struct Path {
    bool operator==(const Path&) const = default;

    map::End other;
    map::Traits traits;
  };

  bool operator==(const Reading&) const = default;

  LineId id;
  std::vector<Path> paths;  // Sorted by their other ends.
};

}  // namespace acmd::publisher
