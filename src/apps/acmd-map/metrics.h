// The publisher's metrics.
#pragma once

#include <string>

#include "apps/acmd-map/notes.h"

namespace acmd::publisher {

// In Prometheus's text format. Times are given as such, since the file outlives the publisher.
std::string metrics_text(const Status& status, bool withdrawn, const Serving& serving, TimePoint now,
                         map::WallTime wall);

}  // namespace acmd::publisher
