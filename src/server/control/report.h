// What the resolver contributes to the status and to the metrics.
#pragma once

#include "control/metrics.h"
#include "protocol/control.h"
#include "status/findings.h"

namespace acmd {

class Resolver;

void add_host_status(Json& status, const Resolver& resolver, const HostView& host);
void add_host_metrics(MetricsPage& page, const Resolver& resolver, const HostView& host);
void add_finding_metrics(MetricsPage& page, const std::vector<Finding>& findings);

}  // namespace acmd
