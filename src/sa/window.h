#pragma once

#include <algorithm>
#include <optional>

#include "base/time.h"

namespace acmd {

// How many requests one port may have at the SA. Every host has such a window, and the SA has one queue: so
// it opens only while answers are quick, and closes as soon as they show that requests are waiting there.
class SaWindow {
 public:
  static constexpr unsigned kFirst = 2;  // So that one lost request does not hold up all others.
  static constexpr unsigned kLargest = 32;
  // An idle SA answers in well under a millisecond.
  static constexpr Duration kQuick = 10ms;

  unsigned size() const { return fixed_.value_or(size_); }
  void fix(std::optional<unsigned> size) { fixed_ = size; }

  void on_answer(Duration latency) {
    size_ = std::clamp(latency <= kQuick ? size_ + 1 : size_ - 1, 1U, kLargest);
  }
  void on_overload() { size_ = std::max(size_ / 2, 1U); }
  // What was learnt says nothing about a new SM, or after a pause: a job starts on all hosts at once.
  void restart() { size_ = kFirst; }

 private:
  std::optional<unsigned> fixed_;
  unsigned size_ = kFirst;
};

}  // namespace acmd
