// Which pairs of a partition's ports are alike. It says nothing of what their paths are.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/scheduler.h"
#include "map/format/content.h"
#include "map/publisher/routes.h"

namespace acmd::publisher {

// In all profiles together. It keeps a version within its limit.
inline constexpr size_t kMaxCells = 16 << 20;

struct Member {
  uint32_t port = 0;  // Among the model's.
  bool full = false;
};

// Within a partition and a profile, the SA gives all pairs of a class the same path but for its ends.
struct PathClass {
  auto operator<=>(const PathClass&) const = default;

  uint32_t source_type = 0;
  uint32_t destination_type = 0;
  Capacity bottleneck;
  bool loopback = false;
};

// By their places in PathMatrix::ends().
struct Pair {
  auto operator<=>(const Pair&) const = default;

  uint32_t from = 0;
  uint32_t to = 0;
};

class PathMatrix {
 public:
  // Counts classes() from 1.
  using ClassNumber = uint16_t;
  static constexpr ClassNumber kNoPath = 0;
  static constexpr ClassNumber kUnknown = UINT16_MAX;

  struct Place {
    bool operator==(const Place&) const = default;

    Lid base;
    uint32_t leaf = 0;
    bool full = false;
    map::Class row = 0;     // Zero for an end that is no source.
    map::Class column = 0;  // Zero while its routes are not known.
    ClassNumber loopback = kNoPath;
  };

  struct Fabric {
    const FabricModel& model;
    const Routes& routes;
    std::span<const uint32_t> types;  // From PortTypes.
  };

  PathMatrix() = default;
  PathMatrix(const Fabric& fabric, std::span<const Member> members, size_t profiles, Scheduler& chance);

  const std::vector<map::End>& ends() const { return ends_; }
  const std::vector<Place>& places() const { return places_; }
  const std::vector<uint32_t>& sources() const { return sources_; }
  const std::vector<PathClass>& classes() const { return classes_; }
  map::Class height() const { return static_cast<map::Class>(rows_.size()); }
  map::Class width() const { return static_cast<map::Class>(columns_.size()); }
  // Row by row.
  const std::vector<ClassNumber>& cells() const { return cells_; }

  bool same_pairs(const PathMatrix& other) const {
    return ends_ == other.ends_ && places_ == other.places_ && cells_ == other.cells_;
  }
  std::optional<uint32_t> find(map::End end) const;
  // Two GUIDs of one port count as having no path, since the map leaves those out.
  ClassNumber class_of(Pair pair) const;
  Pair draw(Scheduler& chance) const;
  Pair draw(ClassNumber number, Scheduler& chance) const;
  // A pair for each two leaves, or for `most` of them.
  std::vector<Pair> draw_across_leaves(size_t most, Scheduler& chance) const;

 private:
  // What a row or a column has in common.
  struct Kind;
  using Ends = std::vector<uint32_t>;

  // Some of the cells of a class, or of the ends that have it as their loopback.
  struct Sample {
    void offer(uint32_t place, Scheduler& chance);

    std::vector<uint32_t> places;
    size_t offered = 0;
  };

  ClassNumber number_of(const PathClass& path_class, std::map<PathClass, ClassNumber>& numbers);
  void fill(const Fabric& fabric, const std::vector<Kind>& rows, const std::vector<Kind>& columns,
            std::map<PathClass, ClassNumber>& numbers, Scheduler& chance);
  std::optional<Pair> pair_among(const Ends& sources, const Ends& destinations, size_t start_from,
                                 size_t start_to) const;

  std::vector<map::End> ends_;  // Sorted.
  std::vector<Place> places_;
  Ends sources_;
  std::vector<Ends> rows_;
  std::vector<Ends> columns_;
  std::vector<ClassNumber> cells_;
  std::vector<PathClass> classes_;
  std::vector<Sample> samples_;
};

}  // namespace acmd::publisher
