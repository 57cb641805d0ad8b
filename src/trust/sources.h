// Who can tell the daemon something.
#pragma once

#include <cstdint>

#include "base/counters.h"

namespace acmd {

// Where the destination's GID came from.
enum class AddressOrigin : uint8_t {
  none,
  given,
  local,
  peer_reply,
  overheard,
  hosts_file,
  neighbour,
  description
};
constexpr auto names(AddressOrigin) {
  return std::to_array<std::string_view>(
      {"none", "given", "local", "peer_reply", "overheard", "hosts_file", "neighbour", "node_description"});
}

enum class PathOrigin : uint8_t { none, sa_query, sa_table, route_file, group, loopback, fabric_map };
constexpr auto names(PathOrigin) {
  return std::to_array<std::string_view>(
      {"none", "sa_query", "sa_table", "route_file", "group", "loopback", "fabric_map"});
}

}  // namespace acmd
