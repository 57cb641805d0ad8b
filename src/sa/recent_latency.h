// How long the SA's last few answers took, for the operator's tools.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/time.h"

namespace acmd {

class RecentLatency {
 public:
  void add(Duration round_trip, TimePoint now) {
    round_trips_[added_ % kKept] = round_trip;
    times_[added_++ % kKept] = now;
    typical_ = median_since(TimePoint::min(), 1).value_or(round_trip);
  }

  // The median, however old. Zero before the first answer.
  Duration typical() const { return typical_; }
  // Nothing where fewer than `least` of the kept answers came since then.
  std::optional<Duration> median_since(TimePoint since, size_t least) const {
    std::array<Duration, kKept> recent{};
    auto* end = recent.data();
    for (size_t i = 0; i < std::min(added_, kKept); ++i) {
      if (times_[i] >= since) *end++ = round_trips_[i];
    }
    const auto count = static_cast<size_t>(end - recent.data());
    if (count < least) return std::nullopt;
    std::nth_element(recent.data(), &recent[count / 2], end);
    return recent[count / 2];
  }

 private:
  static constexpr size_t kKept = 16;

  std::array<Duration, kKept> round_trips_{};
  std::array<TimePoint, kKept> times_{};
  size_t added_ = 0;
  Duration typical_{};
};

}  // namespace acmd
