// The limits of the kernel's neighbour tables. They belong to the host's own network namespace: in any other,
// these functions find and change nothing.
#pragma once

#include <vector>

#include "arp/table_size.h"
#include "base/log.h"

namespace acmd::arp {

// It needs CAP_NET_ADMIN.
void raise_table_limits(std::span<const InterfaceAddress> addresses, Log& log);
std::vector<Finding> small_table_findings(std::span<const InterfaceAddress> addresses);

}  // namespace acmd::arp
