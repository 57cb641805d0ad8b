#include "map/publisher/path_matrix.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// Each costs the SA a request for each profile after each sweep.
constexpr size_t kMostClasses = 4096;
constexpr size_t kMostSamples = 16;
constexpr uint32_t kAnyLeaf = UINT32_MAX;

template <class T>
const T& any_of_these(const std::vector<T>& values, Scheduler& chance) {
  return values[chance.random() % values.size()];
}

// Each GUID with each LID, and the member that it belongs to.
std::vector<std::pair<map::End, Member>> list_ends(const PathMatrix::Fabric& fabric,
                                                   std::span<const Member> members) {
  std::vector<std::pair<map::End, Member>> ends;
  std::map<Guid, size_t> uses;
  for (const Member member : members) {
    const EndPort& port = fabric.model.ports()[member.port];
    if (!fabric.routes.routed(port.lid)) continue;
    std::vector<Guid> guids{port.node->guid};
    for (const auto& [block, alias] : port.node->aliases) guids.push_back(alias);
    if (ends.size() + guids.size() * port.lids() > map::kMaxEnds) break;
    for (const Guid guid : guids) {
      ++uses[guid];
      for (size_t i = 0; i < port.lids(); ++i)
        ends.push_back({{guid, {static_cast<uint16_t>(port.lid.value + i)}}, member});
    }
  }
  // An alias that has moved can still be listed at its old port.
  std::erase_if(ends, [&uses](const auto& each) { return uses[each.first.guid] > 1; });
  std::sort(ends.begin(), ends.end(),
            [](const auto& one, const auto& next) { return one.first < next.first; });
  return ends;
}

}  // namespace

struct PathMatrix::Kind {
  auto key() const { return std::tie(leaf, type, link, full, routes); }
  bool operator<(const Kind& other) const { return key() < other.key(); }

  uint32_t leaf = kAnyLeaf;
  uint32_t type = 0;
  Capacity link;
  bool full = false;
  uint32_t routes = 0;  // The number of the routes' column for `lid`, where those matter.
  Lid lid;
};

void PathMatrix::Sample::offer(uint32_t place, Scheduler& chance) {
  if (++offered <= kMostSamples) return places.push_back(place);
  if (const uint64_t slot = chance.random() % offered; slot < kMostSamples) places[slot] = place;
}

PathMatrix::PathMatrix(const Fabric& fabric, std::span<const Member> members, size_t profiles,
                       Scheduler& chance) {
  const Routes& routes = fabric.routes;
  const auto listed = list_ends(fabric, members);
  std::map<PathClass, ClassNumber> numbers;
  std::vector<Kind> rows;
  std::vector<Kind> columns;
  std::map<Kind, map::Class> row_numbers;
  std::map<Kind, map::Class> column_numbers;
  // Zero where there is no room.
  const auto place_in = [](std::vector<Ends>& lines, std::vector<Kind>& kinds,
                           std::map<Kind, map::Class>& known, const Kind& kind, uint32_t end,
                           size_t most) -> map::Class {
    if (!known.contains(kind)) {
      if (kinds.size() >= std::min<size_t>(most, map::kHeldBack / 2)) return 0;
      kinds.push_back(kind);
      lines.emplace_back();
      known[kind] = static_cast<map::Class>(kinds.size());
    }
    lines[known[kind] - 1U].push_back(end);
    return known[kind];
  };

  for (const auto& [end, member] : listed) {
    const EndPort& port = fabric.model.ports()[member.port];
    const uint32_t type = fabric.types[member.port];
    const auto index = static_cast<uint32_t>(ends_.size());
    ends_.push_back(end);
    Place& place = places_.emplace_back(Place{port.lid, port.leaf, member.full});
    if (port.node->is_switch()) continue;
    // Only a full member has a path to itself.
    if (member.full) place.loopback = number_of({type, type, port.own, true}, numbers);
    if (end.lid != port.lid) continue;
    // Each leaf has rows of its own, even where they are equal, so that a change of routes makes a small
    // patch. The routes back matter only where one is missing, since a path must be reversible.
    const uint32_t back = routes.column(end.lid).has_gap() ? routes.column_number(end.lid) : 0;
    place.row = place_in(rows_, rows, row_numbers, {port.leaf, type, port.link, member.full, back, end.lid},
                         index, SIZE_MAX);
    if (place.row != 0) sources_.push_back(index);
    if (place.loopback != kNoPath && place.loopback != kUnknown)
      samples_[place.loopback - 1U].offer(index, chance);
  }
  for (uint32_t index = 0; index < ends_.size(); ++index) {
    const auto& [end, member] = listed[index];
    const EndPort& port = fabric.model.ports()[member.port];
    if (routes.column(end.lid).unknown || !routes.routed(end.lid)) continue;
    const bool leaf_matters = fabric.model.trunks_limit_hosts() || routes.has_gaps(port.leaf);
    const Kind kind{leaf_matters ? port.leaf : kAnyLeaf,
                    fabric.types[member.port],
                    port.link,
                    member.full,
                    routes.column_number(end.lid),
                    end.lid};
    places_[index].column = place_in(columns_, columns, column_numbers, kind, index,
                                     kMaxCells / profiles / std::max<size_t>(rows.size(), 1));
  }
  fill(fabric, rows, columns, numbers, chance);
}

PathMatrix::ClassNumber PathMatrix::number_of(const PathClass& path_class,
                                              std::map<PathClass, ClassNumber>& numbers) {
  if (const auto found = numbers.find(path_class); found != numbers.end()) return found->second;
  if (classes_.size() == kMostClasses) return kUnknown;
  classes_.push_back(path_class);
  samples_.emplace_back();
  return numbers[path_class] = static_cast<ClassNumber>(classes_.size());
}

void PathMatrix::fill(const Fabric& fabric, const std::vector<Kind>& rows, const std::vector<Kind>& columns,
                      std::map<PathClass, ClassNumber>& numbers, Scheduler& chance) {
  const Routes& routes = fabric.routes;
  cells_.resize(rows.size() * columns.size(), kNoPath);
  for (uint32_t cell = 0; cell < cells_.size(); ++cell) {
    const size_t row = cell / columns.size();
    const size_t column = cell % columns.size();
    const Kind& from = rows[row];
    const Kind& to = columns[column];
    Capacity bottleneck = narrower(from.link, to.link);
    if (from.leaf != to.leaf) {
      bottleneck = narrower(bottleneck, routes.capacity(from.leaf, routes.column(to.lid)));
      if (from.routes != 0 && !routes.capacity(to.leaf, routes.column(from.lid))) continue;
    }
    if (!bottleneck || (!from.full && !to.full) || !pair_among(rows_[row], columns_[column], 0, 0)) continue;
    cells_[cell] = number_of({from.type, to.type, bottleneck}, numbers);
    if (cells_[cell] != kUnknown) samples_[cells_[cell] - 1U].offer(cell, chance);
  }
}

// The first that is of two ports, going round from these places.
std::optional<Pair> PathMatrix::pair_among(const Ends& sources, const Ends& destinations, size_t start_from,
                                           size_t start_to) const {
  for (size_t i = 0; i < sources.size(); ++i) {
    for (size_t j = 0; j < destinations.size(); ++j) {
      const Pair pair{sources[(start_from + i) % sources.size()],
                      destinations[(start_to + j) % destinations.size()]};
      if (places_[pair.from].base != places_[pair.to].base) return pair;
    }
  }
  return std::nullopt;
}

std::optional<uint32_t> PathMatrix::find(map::End end) const {
  const auto found = std::lower_bound(ends_.begin(), ends_.end(), end);
  if (found == ends_.end() || *found != end) return std::nullopt;
  return static_cast<uint32_t>(found - ends_.begin());
}

PathMatrix::ClassNumber PathMatrix::class_of(Pair pair) const {
  const Place& from = places_[pair.from];
  const Place& to = places_[pair.to];
  if (from.row == 0 || to.column == 0) return kUnknown;
  if (from.base == to.base) return ends_[pair.from].guid == ends_[pair.to].guid ? to.loopback : kNoPath;
  return cells_[(from.row - 1U) * columns_.size() + to.column - 1U];
}

Pair PathMatrix::draw(Scheduler& chance) const {
  return {any_of_these(sources_, chance), static_cast<uint32_t>(chance.random() % ends_.size())};
}

Pair PathMatrix::draw(ClassNumber number, Scheduler& chance) const {
  const uint32_t place = any_of_these(samples_[number - 1U].places, chance);
  if (classes_[number - 1U].loopback) return {place, place};
  const size_t start_from = chance.random() % ends_.size();
  return pair_among(rows_[place / columns_.size()], columns_[place % columns_.size()], start_from,
                    chance.random() % ends_.size())
      .value();
}

std::vector<Pair> PathMatrix::draw_across_leaves(size_t most, Scheduler& chance) const {
  std::map<uint32_t, Ends> by_leaf;
  for (const uint32_t source : sources_) by_leaf[places_[source].leaf].push_back(source);
  std::vector<Pair> pairs;
  if (by_leaf.size() * by_leaf.size() > most) {
    while (pairs.size() < most) pairs.push_back(draw(chance));
    return pairs;
  }
  for (const auto& [one, from] : by_leaf) {
    for (const auto& [other, to] : by_leaf) {
      if (one != other) pairs.push_back({any_of_these(from, chance), any_of_these(to, chance)});
    }
  }
  return pairs;
}

}  // namespace acmd::publisher
