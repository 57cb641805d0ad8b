// Paths that are not the SA's: to the port itself, those of `route_prot acm`, and the route file's.
#pragma once

#include <optional>

#include "config/entries.h"
#include "ib/member.h"
#include "ib/path.h"
#include "ib/port.h"

namespace acmd {

PathRecord loopback_path(const PortInfo& port, PKey pkey);
// What can carry a group's traffic to a peer can carry the same by unicast.
PathRecord group_path(const PortInfo& port, PKey pkey, const MemberRecord& group, Gid dgid, Lid dlid);
PathRecord route_file_path(const PortInfo& port, PKey pkey, const RouteEntry& route);

// The kernel gives a path a GRH only where its hop limit is above zero. One keeps it within the subnet.
inline void add_grh_if_required(PathRecord& path, const PortInfo& port) {
  if (port.grh_required && path.hop_limit == 0) path.hop_limit = 1;
}

// Lowers the MTU, rate and lifetime as far as the constraints need. Empty where that does not meet them.
std::optional<PathRecord> fit_path(PathRecord path, const PathConstraints& constraints);

}  // namespace acmd
