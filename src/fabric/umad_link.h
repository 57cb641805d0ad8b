// A port's way to the SA, through the kernel's MAD layer, which matches answers and joins RMPP segments.
#pragma once

#include <memory>

#include "base/result.h"
#include "fabric/link_context.h"
#include "interfaces/sa_link.h"

namespace acmd {

// A longer message is dropped unread. All the paths from a port of the largest possible subnet take 3 MiB,
// and all its node records 5 MiB.
inline constexpr size_t kMaxSaMessage = 32 << 20;

// Do not open a link while this is true: libibumad would refuse every port from then on.
bool umad_module_missing();

Result<std::unique_ptr<SaLink>> open_umad_link(LinkContext context, const PortId& port,
                                               SaLink::Receiver receiver);

}  // namespace acmd
