#include "arp/table_size.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "arp/subnet.h"
#include "setup/endpoint_plan.h"

namespace acmd::arp {
namespace {

constexpr uint32_t kUnicastLids = 0xBFFF;

// A large subnet of IP still has no more ports than its fabric has LIDs.
uint32_t room_in(const InterfaceAddress& own) {
  const size_t host_bits = own.address.bytes().size() * 8 - own.prefix_length;
  return host_bits >= 16 ? kUnicastLids : (1U << host_bits) - 1;
}

}  // namespace

uint32_t possible_neighbours(std::span<const InterfaceAddress> addresses, Address::Type family) {
  std::vector<const InterfaceAddress*> subnets;
  uint32_t sum = 0;
  for (const InterfaceAddress& own : addresses) {
    const auto counted = [&](const InterfaceAddress* other) {
      return other->interface_index == own.interface_index && other->prefix_length <= own.prefix_length &&
             in_subnet(own.address, *other);
    };
    if (own.address.type() != family || is_link_local(own.address) || room_in(own) == 0 ||
        std::ranges::any_of(subnets, counted)) {
      continue;
    }
    subnets.push_back(&own);
    sum += room_in(own);
  }
  return sum;
}

TableLimits limits_for(uint32_t neighbours, TableLimits now) {
  // The kernel's own ratio, which leaves as much again for the host's other networks.
  return {std::max(now.soft, neighbours), std::max(now.hard, 2 * neighbours)};
}

std::optional<Finding> small_table_finding(Address::Type family, uint32_t neighbours, TableLimits now) {
  if (now.hard >= neighbours) return std::nullopt;
  const TableLimits wanted = limits_for(neighbours, now);
  return Finding{
      FindingSeverity::warning, Check::arp,
      fmt::format("the {} neighbour table holds {} entries, and the IPoIB subnets have room for {} peers",
                  family == Address::Type::ipv4 ? "IPv4" : "IPv6", now.hard, neighbours),
      fmt::format("Set raise_neighbour_limits and run 'acmctl reload', or set "
                  "net.{0}.neigh.default.gc_thresh2={1} and gc_thresh3={2} with sysctl.",
                  name_of(family), wanted.soft, wanted.hard)};
}

}  // namespace acmd::arp
