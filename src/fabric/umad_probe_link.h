// A port's probes, through the kernel's MAD layer.
#pragma once

#include <memory>

#include "base/result.h"
#include "fabric/link_context.h"
#include "ib/port.h"
#include "interfaces/probe_link.h"

namespace acmd {

Result<std::unique_ptr<ProbeLink>> open_umad_probe_link(LinkContext context, const PortId& port,
                                                        ProbeLink::Receiver receiver);

}  // namespace acmd
