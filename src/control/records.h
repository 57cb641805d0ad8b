// Our types as the control protocol and `acmctl --json` publish them.
#pragma once

#include <vector>

#include "ib/path.h"
#include "protocol/control.h"
#include "status/findings.h"

namespace acmd {

// Null for a code that is not known.
Json json_of(Rate rate);
Json json_of(Mtu mtu);
// To the microsecond.
Json json_seconds(Duration duration);
// The inter-packet delay is there where the source port's rate is known.
Json json_of(const PathRecord& path, Rate port_rate = {});
Json json_of(const std::vector<Finding>& findings);

}  // namespace acmd
