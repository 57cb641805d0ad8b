// The routes that are not the usual: those that cross a slow trunk, and those that do not exist.
//
// It goes backwards from each slow trunk and missing route, and so needs only the forwarding tables and
// cables behind one.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "map/publisher/fabric_model.h"
#include "map/publisher/table_reader.h"

namespace acmd::publisher {

struct SlowCable {
  struct End {
    Lid lid;
    uint8_t port = 0;
    std::string description;  // Raw.
  };

  End one;
  End other;
  Capacity capacity;
  double share = 0;  // Of the paths between hosts: those that cross it, and whose ends could use more.
};

class Routes {
 public:
  // The routes to one LID.
  struct Column {
    bool has_gap() const;
    auto operator<=>(const Column&) const = default;

    std::vector<std::pair<uint32_t, Capacity>> unusual;  // By leaf.
    bool unknown = false;                                // A table that it needs has not been read.
  };

  Routes(const FabricTables& tables, const FabricModel& model);

  bool any_slow_trunk() const { return !before_slow_trunks_.empty(); }
  const RouteGaps& lacking() const { return lacking_; }
  // LIDs with the same number have the same column.
  uint32_t column_number(Lid lid) const { return column_of_[lid.value]; }
  const Column& column(Lid lid) const { return columns_[column_number(lid)]; }
  // What the trunks from a leaf to a port on another let through. Nothing where there is no route.
  Capacity capacity(uint32_t leaf, const Column& to) const;
  // False for a port to which no leaf has a route, as while the SM brings it up.
  bool routed(Lid lid) const;
  // Whether the leaf lacks a route to a port that others reach.
  bool has_gaps(uint32_t leaf) const { return has_gaps_[leaf]; }

  // Those that slow the most paths first.
  std::vector<SlowCable> slow_cables(size_t most) const;

 private:
  using Capacities = std::array<Capacity, kLidsPerBlock>;
  using Columns = std::array<Column, kLidsPerBlock>;

  // For each switch that has an unusual route to a LID of the block, what each of its routes lets through.
  std::map<uint32_t, Capacities> trace(size_t block, uint64_t& unknown);
  uint64_t routed_by(uint32_t leaf, size_t block) const;
  void add_block(size_t block, std::map<Column, uint32_t>& numbers);
  void count_crossings(uint32_t leaf, Lid lid, const std::map<uint32_t, Capacities>& traced);

  const FabricTables& tables_;
  const FabricModel& model_;
  std::vector<uint32_t> leaves_;
  std::vector<uint32_t> before_slow_trunks_;
  std::vector<uint64_t> live_;  // A bit for each LID of an end port, by block.
  std::vector<const EndPort*> port_at_;
  std::vector<uint32_t> column_of_;
  std::vector<Column> columns_;
  std::vector<bool> has_gaps_;
  std::vector<uint64_t> routed_;
  RouteGaps lacking_;
  std::map<CableEnd, uint64_t> crossings_;  // Paths, by the lower end of a trunk.
};

}  // namespace acmd::publisher
