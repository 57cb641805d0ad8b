// The paths under one profile. It finds the classes of sources and destinations as rows and columns come in.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "map/format/content.h"

namespace acmd::publisher {

enum class Axis : uint8_t { row, column };

// A row or a column: a cell for each end.
using Line = std::vector<map::Cell>;
// In a line, where both ends are on one port. Such paths are kept apart, or no two rows would be alike.
inline constexpr map::Cell kAnyCell = UINT8_MAX;

// Values for a new list of ends. `origins` has each end's place in the old list, if it had one.
template <class T>
std::vector<T> reordered(const std::vector<T>& values, const std::vector<std::optional<uint32_t>>& origins) {
  std::vector<T> result;
  result.reserve(origins.size());
  for (const auto origin : origins) result.push_back(origin ? values[*origin] : T{});
  return result;
}

class Grid {
 public:
  // It knows no row, and so lacks no column.
  Grid(size_t ends, size_t max_cells);
  Grid(const map::Plane& plane, size_t max_cells);

  // Zero where there is no room for another.
  map::Cell cell_for(const map::Traits& traits);
  const std::vector<map::Traits>& traits() const { return traits_; }
  bool sls_vary() const;

  // Zero where the end's row or column is not known.
  map::Class class_of(Axis axis, size_t end) const { return side(axis).classes[end]; }
  // Both must be known, and on different ports.
  map::Cell at(size_t from, size_t to) const {
    return cells_[class_of(Axis::row, from) - 1U][class_of(Axis::column, to) - 1U];
  }

  // Cells for ends that are not known on the other axis are passed over. False where there is no room.
  bool set(Axis axis, size_t end, const Line& line);
  void forget(Axis axis, size_t end) { side(axis).classes[end] = 0; }
  void reorder(const std::vector<std::optional<uint32_t>>& origins);

  map::Cell& loopback(size_t end) { return loopback_[end]; }
  map::Cell loopback(size_t end) const { return loopback_[end]; }
  // Drops the classes that are empty, and joins those that have become equal.
  map::Plane compact();

 private:
  struct Side {
    std::vector<map::Class> classes;  // For each end.
    size_t count = 0;
  };

  static Axis across(Axis axis) { return axis == Axis::row ? Axis::column : Axis::row; }
  Side& side(Axis axis) { return sides_[static_cast<size_t>(axis)]; }
  const Side& side(Axis axis) const { return sides_[static_cast<size_t>(axis)]; }
  // These count classes from 0.
  map::Cell& cell(Axis axis, size_t own, size_t other) {
    return axis == Axis::row ? cells_[own][other] : cells_[other][own];
  }
  Line cells_of(Axis axis, size_t own);
  map::Class add_class(Axis axis, const Line& cells);
  std::optional<Line> split_by(Axis axis, const Line& line);
  void compact(Axis axis);

  size_t max_cells_;
  std::vector<map::Traits> traits_;
  std::array<Side, 2> sides_;
  std::vector<Line> cells_;  // kAnyCell where no pair of ends has needed one.
  Line loopback_;
};

}  // namespace acmd::publisher
