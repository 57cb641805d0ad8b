#include "map/publisher/grid.h"

#include <gtest/gtest.h>

#include "base/scheduler.h"

namespace acmd::publisher {
namespace {

Line line_through(Axis axis, size_t end, size_t size, const std::function<size_t(size_t, size_t)>& cell) {
  Line line(size, kAnyCell);
  for (size_t other = 0; other < size; ++other) {
    if (other != end)
      line[other] = static_cast<map::Cell>(axis == Axis::row ? cell(end, other) : cell(other, end));
  }
  return line;
}

TEST(Grid, GivesBackWhatWasLastPutInWhateverTheOrder) {
  constexpr size_t kSize = 9;
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    Scheduler chance{seed};
    Grid grid{kSize, 1 << 20};
    std::array<std::array<size_t, kSize>, kSize> truth{};
    for (int step = 0; step < 150; ++step) {
      const Axis axis = chance.random() % 2 == 0 ? Axis::row : Axis::column;
      const size_t end = chance.random() % kSize;
      const size_t pattern = chance.random() % 4;
      if (chance.random() % 5 == 0) {
        grid.forget(axis, end);
      } else {
        const auto cell = [&](size_t from, size_t to) {
          return truth[from][to] = (from + to) * pattern / 7 % 3;
        };
        ASSERT_TRUE(grid.set(axis, end, line_through(axis, end, kSize, cell)));
      }
      if (chance.random() % 10 == 0) grid.compact();
      for (size_t pair = 0; pair < kSize * kSize; ++pair) {
        const size_t from = pair / kSize;
        const size_t to = pair % kSize;
        if (from == to || grid.class_of(Axis::row, from) == 0 || grid.class_of(Axis::column, to) == 0)
          continue;
        ASSERT_EQ(grid.at(from, to), truth[from][to]) << "seed " << seed << ", step " << step;
      }
    }
  }
}

TEST(Grid, SlsByPairOfSwitchesMakeAClassOfEachSwitch) {
  constexpr size_t kSize = 64;
  const auto by_leaves = [](size_t from, size_t to) { return 1 + (from / 8 + 3 * (to / 8)) % 8; };
  Grid grid{kSize, 1 << 20};
  for (size_t end = 0; end < kSize; ++end)
    grid.set(Axis::row, end, line_through(Axis::row, end, kSize, by_leaves));
  const map::Plane plane = grid.compact();
  EXPECT_EQ(plane.height, 8);
  EXPECT_EQ(plane.width, 8);
}

TEST(Grid, KeepsToItsLimit) {
  constexpr size_t kSize = 20;
  Scheduler chance{1};
  Grid grid{kSize, 100};
  size_t stored = 0;
  for (size_t end = 0; end < kSize; ++end) {
    stored +=
        grid.set(Axis::row, end,
                 line_through(Axis::row, end, kSize, [&](size_t, size_t) { return chance.random() % 8; }))
            ? 1
            : 0;
  }
  EXPECT_GT(stored, 0U);
  EXPECT_LT(stored, kSize);
  EXPECT_LE(grid.compact().cells.size(), 100U);
}

}  // namespace
}  // namespace acmd::publisher
