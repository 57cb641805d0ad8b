// Paths that are read from the SA source by source, where the model cannot tell them.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "map/publisher/class_record.h"
#include "map/publisher/path_matrix.h"

namespace acmd::publisher {

// The questions of one partition and profile.
struct PathQuestions {
  Query pair(map::End from, map::End to, std::function<void(const Sample&)> take) const;
  // Calls `take` for each path from the source that the map could give back as it came.
  Query row(map::End from, size_t ends, std::function<void(std::span<const Sample>)> take) const;

  uint64_t prefix = 0;
  PKey partition;
  QosFields fields;
};

// Zero where there is no path, or no room for another.
map::Cell cell_for(std::vector<map::Traits>& traits, const std::optional<map::Traits>& path);

class SaRows {
 public:
  // More is not begun: it would not be done before the next sweep.
  static constexpr Duration kMostWork = 64s;

  // The matrix must keep its ends for as long as this lives.
  SaRows(const PathMatrix& matrix, PathQuestions questions) : matrix_(matrix), questions_(questions) {}

  // What it would cost to read the rows of these sources.
  Duration cost(std::span<const uint32_t> sources) const;
  // Up to `most` requests for those of their rows that are not read yet.
  Queries read(std::span<const uint32_t> sources, size_t most);
  bool has(uint32_t source) const;
  // Empty where the row is not read.
  std::optional<Sample> sample(Pair pair) const;
  // Gives each source that is read its own paths, in place of its classes'.
  void write_over(map::QosProfileTable& table) const;

 private:
  struct Row {
    std::vector<map::Cell> cells;  // For each end.
    size_t open = 0;               // Requests without an answer.
  };

  bool in_one_table(uint32_t source) const;
  void begin(uint32_t source);

  const PathMatrix& matrix_;
  PathQuestions questions_;
  std::vector<map::Traits> traits_;
  std::map<uint32_t, Row> rows_;
  std::deque<Query> unsent_;
};

}  // namespace acmd::publisher
