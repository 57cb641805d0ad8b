#include "map/publisher/sheet.h"

#include <algorithm>
#include <tuple>

namespace acmd::publisher {

Sheet::Sheet(PKey partition, size_t planes) : partition_(partition) { clear(planes); }

Sheet::Sheet(const map::Content& content)
    : partition_(content.partition), ends_(content.ends), places_(ends_.size()) {
  clear(content.planes.size());
  for (size_t plane = 0; plane < layers_.size(); ++plane) {
    layers_[plane].grid = Grid{content.planes[plane], most_cells_};
  }
  doubt_all();
}

Sheet::Layer Sheet::blank_layer() const {
  return {Grid{size(), most_cells_}, std::vector<LineState>(size()), std::vector<LineState>(size())};
}

void Sheet::clear(size_t planes) {
  most_cells_ = kMaxCells / planes;
  layers_.assign(planes, blank_layer());
  lost_ = true;
}

std::optional<uint32_t> Sheet::find(map::End end) const {
  const auto found = std::lower_bound(ends_.begin(), ends_.end(), end);
  if (found == ends_.end() || *found != end) return std::nullopt;
  return static_cast<uint32_t>(found - ends_.begin());
}

absl::flat_hash_set<Lid> Sheet::set_ends(const Reading& own_row, const Topology& topology) {
  own_ = own_row.id.end;
  std::vector<map::End> ends;
  std::vector<Place> places;
  const size_t most_ends = std::min(map::kMaxEnds, kMaxLines / layers_.size());
  for (const Reading::Path& path : own_row.paths) {
    const map::End end = path.other;
    const bool first = ends.empty() || ends.back().guid != end.guid;
    const Lid base = first ? end.lid : places.back().base;
    const Attachment* const port = topology.find(base);
    if (port == nullptr || end.lid.base(port->lmc) != base || ends.size() == most_ends) continue;
    ends.push_back(end);
    places.push_back({base, first && (!port->is_switch || end == own_)});
  }

  absl::flat_hash_set<Lid> changed;
  std::vector<std::optional<uint32_t>> origins;
  std::vector<bool> stays(size());
  for (size_t end = 0; end < ends.size(); ++end) {
    const std::optional<uint32_t> origin = origins.emplace_back(find(ends[end]));
    if (origin) {
      stays[*origin] = true;
    } else {
      changed.insert(places[end].base);
    }
  }
  for (size_t end = 0; end < size(); ++end) {
    if (!stays[end]) changed.insert(places_[end].base);
  }
  ends_ = std::move(ends);
  places_ = std::move(places);
  if (changed.empty()) return changed;

  for (Layer& layer : layers_) {
    layer.grid.reorder(origins);
    layer.rows = reordered(layer.rows, origins);
    layer.columns = reordered(layer.columns, origins);
  }
  lost_ = true;
  return changed;
}

void Sheet::forget_row(Layer& layer, size_t end) {
  layer.grid.forget(Axis::row, end);
  layer.rows[end] = {};
  lost_ = true;
}

void Sheet::withdraw_ends(const std::vector<uint32_t>& ends) {
  for (Layer& layer : layers_) {
    for (const uint32_t end : ends) {
      forget_row(layer, end);
      layer.grid.forget(Axis::column, end);
      layer.columns[end] = {};
    }
  }
}

void Sheet::withdraw_ports(const absl::flat_hash_set<Lid>& base_lids) {
  std::vector<uint32_t> ends;
  for (uint32_t end = 0; end < size(); ++end) {
    if (base_lids.contains(places_[end].base)) ends.push_back(end);
  }
  withdraw_ends(ends);
}

void Sheet::doubt_all() {
  for (Layer& layer : layers_) {
    for (size_t end = 0; end < size(); ++end)
      layer.rows[end].doubted = layer.grid.class_of(Axis::row, end) != 0;
  }
  lost_ = true;
}

// A column serves only the rows that are held, and a new row brings all columns with it.
void Sheet::drop_rows_if_cheaper(Layer& layer) {
  size_t rows = 0;
  size_t columns_wanted = 0;
  for (size_t end = 0; end < size(); ++end) {
    if (layer.grid.class_of(Axis::row, end) != 0) ++rows;
    if (layer.grid.class_of(Axis::column, end) == 0) ++columns_wanted;
  }
  if (columns_wanted <= rows) return;
  layer = blank_layer();
  lost_ = true;
}

std::optional<Task> Sheet::next_task(TimePoint now) {
  std::optional<Task> best;
  for (size_t plane = 0; plane < layers_.size(); ++plane) {
    Layer& layer = layers_[plane];
    drop_rows_if_cheaper(layer);
    const auto offer = [&](Need need, Axis axis, size_t end, const LineState& line) {
      if (line.not_before > now ||
          (best && std::tie(best->need, best->last_read) <= std::tie(need, line.read))) {
        return;
      }
      best = Task{need, {partition_, plane, axis, ends_[end]}, line.read};
    };
    for (size_t end = 0; end < size(); ++end) {
      if (layer.grid.class_of(Axis::column, end) == 0)
        offer(Need::column, Axis::column, end, layer.columns[end]);
      if (!places_[end].source) continue;
      const LineState& row = layer.rows[end];
      const bool known = layer.grid.class_of(Axis::row, end) != 0;
      const Need need = !known ? Need::row : row.doubted ? Need::doubted : Need::oldest;
      offer(need != Need::oldest && ends_[end] == own_ ? Need::own_row : need, Axis::row, end, row);
    }
  }
  return best;
}

std::optional<LineId> Sheet::witness() const {
  const Layer& layer = layers_.front();
  std::optional<size_t> oldest;
  for (size_t end = 0; end < size(); ++end) {
    const LineState& row = layer.rows[end];
    if (layer.grid.class_of(Axis::row, end) == 0 || layer.grid.loopback(end) != 0 || row.doubted) continue;
    if (!oldest || row.read < layer.rows[*oldest].read) oldest = end;
  }
  if (!oldest) return std::nullopt;
  return LineId{partition_, 0, Axis::row, ends_[*oldest]};
}

void Sheet::put_off(const LineId& line, TimePoint until) {
  Layer& layer = layers_[line.plane];
  (line.axis == Axis::row ? layer.rows : layer.columns)[index(line)].not_before = until;
}

bool Sheet::holds(const LineId& line) const {
  const std::optional<uint32_t> end = find(line.end);
  return end && line.plane < layers_.size() && layers_[line.plane].grid.class_of(line.axis, *end) != 0;
}

Line Sheet::line_of(const Reading& reading) {
  Grid& grid = layers_[reading.id.plane].grid;
  Line line(size());
  auto path = reading.paths.begin();
  for (size_t end = 0; end < size(); ++end) {
    while (path != reading.paths.end() && path->other < ends_[end]) ++path;
    if (path != reading.paths.end() && path->other == ends_[end]) line[end] = grid.cell_for(path->traits);
  }
  return line;
}

bool Sheet::store(const Reading& reading, TimePoint now) {
  const LineId& id = reading.id;
  Layer& layer = layers_[id.plane];
  const uint32_t own = index(id);
  if (holds(id)) lost_ = true;
  Line line = line_of(reading);
  for (size_t end = 0; end < size(); ++end) {
    if (places_[end].base != places_[own].base) continue;
    if (ends_[end].guid == id.end.guid && (id.axis == Axis::row || places_[end].source)) {
      layer.grid.loopback(id.axis == Axis::row ? end : own) = line[end];
    }
    line[end] = kAnyCell;
  }
  if (id.axis == Axis::row) layer.rows[own] = {.read = now};
  if (!layer.grid.set(id.axis, own, line)) return false;
  gained_ = true;
  return true;
}

Difference Sheet::compare(const Reading& row, bool ignore_sl) {
  const Line line = line_of(row);
  const Grid& grid = layers_[row.id.plane].grid;
  const auto same = [&](map::Cell one, map::Cell other) {
    if (one == other || !ignore_sl || one == 0 || other == 0) return one == other;
    map::Traits traits = grid.traits()[one - 1U];
    traits.sl = grid.traits()[other - 1U].sl;
    return traits == grid.traits()[other - 1U];
  };
  const uint32_t own = index(row.id);
  Difference difference;
  for (uint32_t end = 0; end < size(); ++end) {
    if (grid.class_of(Axis::column, end) == 0) continue;
    if (ends_[end].guid == row.id.end.guid) {
      if (!same(grid.loopback(end), line[end])) difference.loopback = true;
    } else if (places_[end].base != places_[own].base && !same(grid.at(own, end), line[end])) {
      difference.ends.push_back(end);
      if (grid.at(own, end) != 0 && line[end] != 0) difference.altered = true;
    }
  }
  return difference;
}

void Sheet::settle_alike(const LineId& row, bool they_stand, const Topology& topology) {
  Layer& layer = layers_[row.plane];
  const uint32_t own = index(row);
  const map::Class own_class = layer.grid.class_of(Axis::row, own);
  const Attachment* const attachment = topology.find(places_[own].base);
  for (size_t end = 0; end < size(); ++end) {
    if (!layer.rows[end].doubted || layer.grid.class_of(Axis::row, end) != own_class) continue;
    const Attachment* const other = topology.find(places_[end].base);
    if (end != own && (attachment == nullptr || other == nullptr || *other != *attachment)) continue;
    layer.rows[end].doubted = false;
    if (!they_stand) forget_row(layer, end);
  }
  gained_ = true;
}

void Sheet::withdraw_class(const LineId& row) {
  Layer& layer = layers_[row.plane];
  const map::Class own_class = layer.grid.class_of(Axis::row, index(row));
  for (size_t end = 0; end < size(); ++end) {
    if (layer.grid.class_of(Axis::row, end) == own_class) forget_row(layer, end);
  }
}

bool Sheet::sls_vary() const {
  return std::ranges::any_of(layers_, [](const Layer& layer) { return layer.grid.sls_vary(); });
}

Progress Sheet::progress() const {
  Progress progress{.ends = size()};
  for (const Layer& layer : layers_) {
    for (size_t end = 0; end < size(); ++end) {
      if (layer.grid.class_of(Axis::column, end) == 0) ++progress.columns_wanted;
      if (!places_[end].source) continue;
      ++progress.rows_wanted;
      const LineState& row = layer.rows[end];
      if (layer.grid.class_of(Axis::row, end) == 0 || row.doubted) continue;
      ++progress.rows;
      if (row.read != TimePoint{})
        progress.oldest_read = std::min(progress.oldest_read.value_or(row.read), row.read);
    }
  }
  return progress;
}

map::Content Sheet::edition() {
  map::Content content{.partition = partition_, .ends = ends_};
  for (Layer& layer : layers_) {
    map::Plane& plane = content.planes.emplace_back(layer.grid.compact());
    for (size_t end = 0; end < size(); ++end) {
      if (layer.rows[end].doubted) plane.source_classes[end] |= map::kHeldBack;
    }
  }
  lost_ = gained_ = false;
  return content;
}

}  // namespace acmd::publisher
