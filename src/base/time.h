// Time as the logic sees it. It never reads the wall clock, so a step of that clock changes nothing.
#pragma once

#include <chrono>

namespace acmd {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""h;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace acmd
