// What passes between the daemon and acmd-metrics, on a stream socket that is the latter's standard input.
//
// The helper sends single bytes: kWantMetrics, or the number of an HttpDrop. The daemon answers the first
// with the page's size, as a PageSize in the host's byte order, and then the page.
#pragma once

#include <cstdint>

namespace acmd {

inline constexpr uint8_t kWantMetrics = 0xFF;
using PageSize = uint32_t;

}  // namespace acmd
