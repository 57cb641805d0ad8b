// Counting, for metrics and status.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/time.h"

namespace acmd {

// An enumeration gets its names, which metrics and JSON publish, from a function beside it:
//   constexpr auto names(Colour) { return std::to_array<std::string_view>({"red", "green"}); }
template <class Enum>
constexpr std::string_view name_of(Enum value) {
  constexpr auto kNames = names(Enum{});
  return kNames[static_cast<size_t>(value)];
}

// A counter for each value of an enumeration.
template <class Enum>
class Counters {
 public:
  void add(Enum what, uint64_t count = 1) { counts_[static_cast<size_t>(what)] += count; }
  uint64_t operator[](Enum what) const { return counts_[static_cast<size_t>(what)]; }

  Counters& operator+=(const Counters& other) {
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    return *this;
  }

  // Calls visit(name, count) for each counter.
  void for_each(auto&& visit) const {
    for (size_t i = 0; i < counts_.size(); ++i) visit(name_of(static_cast<Enum>(i)), counts_[i]);
  }

 private:
  std::array<uint64_t, names(Enum{}).size()> counts_{};
};

struct LatencyHistogram {
  static constexpr std::array<Duration, 11> kBounds{100us, 300us, 1ms, 3ms, 10ms, 30ms,
                                                    100ms, 300ms, 1s,  3s,  10s};

  void add(Duration latency) {
    ++counts[static_cast<size_t>(std::lower_bound(kBounds.begin(), kBounds.end(), latency) -
                                 kBounds.begin())];
    sum += latency;
  }

  // Not cumulative. The last counts what is above every bound.
  std::array<uint64_t, kBounds.size() + 1> counts{};
  Duration sum{};
};

}  // namespace acmd
