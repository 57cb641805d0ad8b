// How large the kernel's neighbour table must be for this host's IPoIB subnets.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "interfaces/ip_stack.h"
#include "status/findings.h"

namespace acmd::arp {

// The kernel has one table for each, which all interfaces and network namespaces share.
inline constexpr std::array kFamilies{Address::Type::ipv4, Address::Type::ipv6};

struct TableLimits {
  bool operator==(const TableLimits&) const = default;

  uint32_t soft = 0;  // gc_thresh2: above it, entries go after 5 s.
  uint32_t hard = 0;  // gc_thresh3: at it, nothing more resolves, and the host no longer replies.
};

// How many neighbours the subnets have room for. Every interface has a link-local one, which does not count.
uint32_t possible_neighbours(std::span<const InterfaceAddress> addresses, Address::Type family);
// Neither is lower than before. gc_thresh1 stays as it is, since only collection ends an entry that is wrong.
TableLimits limits_for(uint32_t neighbours, TableLimits now);
std::optional<Finding> small_table_finding(Address::Type family, uint32_t neighbours, TableLimits now);

}  // namespace acmd::arp
