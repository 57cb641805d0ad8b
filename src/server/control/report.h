// What the resolver contributes to the status and to the metrics.
#pragma once

#include "control/call.h"
#include "control/metrics.h"
#include "protocol/control.h"
#include "status/findings.h"

namespace acmd {

class Resolver;

void add_host_status(Json& status, const Resolver& resolver, const HostView& host);
// Only those that the caller may see.
Json slowest_questions(const Resolver& resolver, const ControlCall& call, TimePoint now);
void add_host_metrics(MetricsPage& page, const Resolver& resolver, const HostView& host);
void add_finding_metrics(MetricsPage& page, const std::vector<Finding>& findings);

}  // namespace acmd
