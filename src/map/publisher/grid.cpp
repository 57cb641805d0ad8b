#include "map/publisher/grid.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace acmd::publisher {

using map::Cell;
using map::Class;

Grid::Grid(size_t ends, size_t max_cells)
    : max_cells_(max_cells),
      sides_{Side{std::vector<Class>(ends, 0), 0}, Side{std::vector<Class>(ends, 1), 1}},
      loopback_(ends) {}

Grid::Grid(const map::Plane& plane, size_t max_cells)
    : max_cells_(max_cells),
      traits_(plane.traits),
      sides_{Side{plane.source_classes, plane.height}, Side{plane.destination_classes, plane.width}},
      loopback_(plane.loopback) {
  for (Class& source : side(Axis::row).classes) source &= map::kHeldBack - 1;
  for (size_t row = 0; row < plane.height; ++row) {
    const auto cells = std::span{plane.cells}.subspan(row * plane.width, plane.width);
    cells_.emplace_back(cells.begin(), cells.end());
  }
}

Cell Grid::cell_for(const map::Traits& traits) {
  const auto index = static_cast<size_t>(std::ranges::find(traits_, traits) - traits_.begin());
  if (index + 1 == kAnyCell) return 0;
  if (index == traits_.size()) traits_.push_back(traits);
  return static_cast<Cell>(index + 1);
}

bool Grid::sls_vary() const {
  return std::ranges::any_of(traits_, [&](const map::Traits& each) { return each.sl != traits_.front().sl; });
}

Line Grid::cells_of(Axis axis, size_t own) {
  Line cells(side(across(axis)).count);
  for (size_t other = 0; other < cells.size(); ++other) cells[other] = cell(axis, own, other);
  return cells;
}

Class Grid::add_class(Axis axis, const Line& cells) {
  if (axis == Axis::row) {
    cells_.push_back(cells);
  } else {
    for (size_t row = 0; row < cells_.size(); ++row) cells_[row].push_back(cells[row]);
  }
  return static_cast<Class>(++side(axis).count);
}

// Splits the classes of `axis` until `line` has one cell for each, and returns those.
std::optional<Line> Grid::split_by(Axis axis, const Line& line) {
  std::vector<Class>& classes = side(axis).classes;
  Line wanted(side(axis).count, kAnyCell);
  std::vector<bool> torn(wanted.size());
  for (size_t end = 0; end < line.size(); ++end) {
    if (classes[end] == 0 || line[end] == kAnyCell) continue;
    Cell& first = wanted[classes[end] - 1U];
    if (first == kAnyCell) first = line[end];
    if (first != line[end]) torn[classes[end] - 1U] = true;
  }
  // An end without a cell gets a class apart, since the line does not say to which part it belongs.
  const size_t most = std::min<size_t>(max_cells_ / (side(across(axis)).count + 1), map::kHeldBack - 1);
  absl::flat_hash_map<std::pair<Class, Cell>, Class> parts;
  for (size_t end = 0; end < line.size(); ++end) {
    const Class old = classes[end];
    if (old == 0 || !torn[old - 1U] || line[end] == wanted[old - 1U]) continue;
    Class& part = parts[{old, line[end]}];
    if (part == 0) {
      if (wanted.size() >= most) return std::nullopt;
      part = add_class(axis, cells_of(axis, old - 1U));
      wanted.push_back(line[end]);
    }
    classes[end] = part;
  }
  return wanted;
}

bool Grid::set(Axis axis, size_t end, const Line& line) {
  forget(axis, end);
  const std::optional<Line> wanted = split_by(across(axis), line);
  if (!wanted) return false;
  const auto fits = [&](size_t own) {
    for (size_t other = 0; other < wanted->size(); ++other) {
      const Cell has = cell(axis, own, other);
      const Cell wants = (*wanted)[other];
      if (has != wants && has != kAnyCell && wants != kAnyCell) return false;
    }
    return true;
  };
  const size_t count = side(axis).count;
  for (size_t own = 0; own < count; ++own) {
    if (!fits(own)) continue;
    for (size_t other = 0; other < wanted->size(); ++other) {
      if ((*wanted)[other] != kAnyCell) cell(axis, own, other) = (*wanted)[other];
    }
    side(axis).classes[end] = static_cast<Class>(own + 1);
    return true;
  }
  if (count + 1 >= map::kHeldBack || (count + 1) * wanted->size() > max_cells_) return false;
  side(axis).classes[end] = add_class(axis, *wanted);
  return true;
}

void Grid::reorder(const std::vector<std::optional<uint32_t>>& origins) {
  for (Side& each : sides_) each.classes = reordered(each.classes, origins);
  loopback_ = reordered(loopback_, origins);
}

void Grid::compact(Axis axis) {
  std::vector<Class> renumbered(side(axis).count);
  absl::flat_hash_map<Line, Class> by_cells;
  for (Class& own : side(axis).classes) {
    if (own == 0) continue;
    Class& number = renumbered[own - 1U];
    if (number == 0) {
      number = by_cells.try_emplace(cells_of(axis, own - 1U), static_cast<Class>(by_cells.size() + 1))
                   .first->second;
    }
    own = number;
  }
  side(axis).count = by_cells.size();
  cells_.assign(side(Axis::row).count, Line(side(Axis::column).count));
  for (const auto& [cells, own] : by_cells) {
    for (size_t other = 0; other < cells.size(); ++other) cell(axis, own - 1U, other) = cells[other];
  }
}

map::Plane Grid::compact() {
  // Each pass can make more lines of the other axis equal.
  for (const Axis axis : {Axis::row, Axis::column, Axis::row}) compact(axis);
  map::Plane plane{.traits = traits_,
                   .source_classes = side(Axis::row).classes,
                   .destination_classes = side(Axis::column).classes,
                   .loopback = loopback_,
                   .height = static_cast<Class>(side(Axis::row).count),
                   .width = static_cast<Class>(side(Axis::column).count)};
  for (const Line& row : cells_)
    std::ranges::replace_copy(row, std::back_inserter(plane.cells), kAnyCell, Cell{0});
  return plane;
}

}  // namespace acmd::publisher
