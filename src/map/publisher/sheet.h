// What the publisher knows of one partition: its ends, their paths, and what is still to be read.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <vector>

#include "base/time.h"
#include "map/publisher/reading.h"
#include "map/publisher/topology.h"

namespace acmd::publisher {

// Why a line is to be read, the most urgent first. Without its own row, a look has nothing to compare.
enum class Need : uint8_t { own_row, doubted, column, row, oldest };

struct Task {
  Need need{};
  LineId line;
  TimePoint last_read;
};

// How a row that was read again differs from the one that is held.
struct Difference {
  bool any() const { return !ends.empty() || loopback; }

  std::vector<uint32_t> ends;
  bool loopback = false;
  bool altered = false;  // Some path is there, but not as it was.
};

struct Progress {
  bool whole() const { return rows == rows_wanted && rows > 0 && columns_wanted == 0; }

  size_t ends = 0;
  size_t rows = 0;  // Doubted ones do not count.
  size_t rows_wanted = 0;
  size_t columns_wanted = 0;
  std::optional<TimePoint> oldest_read;
};

class Sheet {
 public:
  // In all planes together. They keep a version within its limit. Only a routing engine that sets the SL port
  // by port comes near the first.
  static constexpr size_t kMaxCells = 16 << 20;
  static constexpr size_t kMaxLines = 4 << 20;

  Sheet(PKey partition, size_t planes);
  // All its rows are doubted, and it wants none until set_ends().
  explicit Sheet(const map::Content& content);

  // Takes the ends from the publisher's own row. Returns the base LIDs of those that came or went.
  absl::flat_hash_set<Lid> set_ends(const Reading& own_row, const Topology& topology);
  void withdraw_ports(const absl::flat_hash_set<Lid>& base_lids);
  void withdraw_ends(const std::vector<uint32_t>& ends);
  // Holds back every row, until one like it has been read again.
  void doubt_all();
  void clear(size_t planes);

  // The most urgent thing to read.
  std::optional<Task> next_task(TimePoint now);
  // A limited member, whose row shows who the full members are. It is the one that was read longest ago.
  std::optional<LineId> witness() const;
  // Keeps a line that cannot be had from blocking the others.
  void put_off(const LineId& line, TimePoint until);

  // Whether the line is known, if only in doubt. The rest below needs a row of which this is true.
  bool holds(const LineId& line) const;
  // False where there is no room for it.
  bool store(const Reading& reading, TimePoint now);
  Difference compare(const Reading& row, bool ignore_sl);
  bool doubted(const LineId& row) const { return state(row).doubted; }
  // It was read again, and stands.
  void renew(const LineId& row, TimePoint now) { state(row).read = now; }
  // Of the doubted rows that were like this one, and whose ports are attached alike.
  void settle_alike(const LineId& row, bool they_stand, const Topology& topology);
  void withdraw_class(const LineId& row);

  size_t size() const { return ends_.size(); }
  // Whether some plane has paths with different SLs, as a routing engine may give them.
  bool sls_vary() const;
  Progress progress() const;

  // Since the last edition: whether that holds what must no longer be said, and whether it lacks anything.
  bool has_lost() const { return lost_; }
  bool has_gained() const { return gained_; }
  // All but the prefix and the profiles.
  map::Content edition();

 private:
  struct Place {
    Lid base;
    bool source = false;
  };
  struct LineState {
    TimePoint read;
    TimePoint not_before;
    bool doubted = false;
  };
  struct Layer {
    Grid grid;
    std::vector<LineState> rows;
    std::vector<LineState> columns;
  };

  std::optional<uint32_t> find(map::End end) const;
  uint32_t index(const LineId& line) const { return find(line.end).value(); }
  const LineState& state(const LineId& row) const { return layers_[row.plane].rows[index(row)]; }
  LineState& state(const LineId& row) { return layers_[row.plane].rows[index(row)]; }
  Layer blank_layer() const;
  Line line_of(const Reading& reading);
  void forget_row(Layer& layer, size_t end);
  void drop_rows_if_cheaper(Layer& layer);

  PKey partition_;
  map::End own_;
  std::vector<map::End> ends_;  // Sorted.
  std::vector<Place> places_;
  std::vector<Layer> layers_;
  size_t most_cells_ = 0;
  bool lost_ = true;
  bool gained_ = false;
};

}  // namespace acmd::publisher
