// The route file of `route_preload opensm_full_v1`. It has a block for each port of the subnet: a header with
// the port's GUID and LID, and then a line for each destination LID.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "config/entries.h"
#include "config/text_file.h"

namespace acmd {

inline constexpr uint64_t kMaxRouteFileSize = uint64_t{4} << 30;

// The routes from the port with this GUID and base LID, in one pass and in a few megabytes however large the
// file is. A bad line gets a warning and is skipped. A file with no block for that port is an error.
Parsed<std::vector<RouteEntry>> read_route_file(TextSource source, Guid guid, Lid lid);

// For when no port is known: checks the headers and every block.
Diagnostics check_route_file(TextSource source);

struct PortRoutes {
  Guid guid;
  Lid lid;
  uint8_t port_number = 1;
  std::vector<RouteEntry> routes;  // Of several for one LID, the first is written.
};

// A block for each of these ports, and a bare header for each other destination.
std::string route_file_text(std::span<const PortRoutes> ports);

}  // namespace acmd
