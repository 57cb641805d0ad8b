// The publisher's metrics.
#pragma once

#include <string>

#include "map/publisher/publisher.h"

namespace acmd::publisher {

// In Prometheus's text format. Times are given as such, since the file outlives the publisher.
std::string metrics_text(const Status& status, bool withdrawn, size_t hosts, TimePoint now,
                         map::WallTime wall);

}  // namespace acmd::publisher
