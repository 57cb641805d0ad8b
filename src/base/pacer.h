#pragma once

#include <algorithm>

#include "base/time.h"

namespace acmd {

// Allows a burst, and then one for each interval.
struct Pace {
  int burst = 1;
  Duration interval{};
};

class Pacer {
 public:
  // How long until the next is allowed; zero or less for "now".
  Duration delay(Pace pace, TimePoint now) const {
    return paid_until_ - (pace.burst - 1) * pace.interval - now;
  }
  void count(Pace pace, TimePoint now) { paid_until_ = std::max(paid_until_, now) + pace.interval; }
  // Whether it allows a whole burst again.
  bool rested(TimePoint now) const { return paid_until_ <= now; }

 private:
  TimePoint paid_until_;
};

}  // namespace acmd
