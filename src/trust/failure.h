// Why a question has no answer.
#pragma once

#include <cstdint>

#include "base/counters.h"

namespace acmd {

enum class Failure : uint8_t {
  none,
  no_endpoint,        // This host has no endpoint at all, or none on that port or partition.
  unknown_source,     // The source is none of our addresses.
  no_ip_route,        // The routing table gives no source that is one of our addresses.
  bad_destination,    // No address, or one that no single port can have.
  port_down,          // Or it has no subnet manager yet, or has lost the P_Key.
  group_not_joined,   // Without the multicast group, no peer can be asked.
  no_peer_answered,   // Nor did a fallback.
  no_path,            // The SA has no such path.
  constraints_unmet,  // The SA's path, or one made without it, breaks a bound of the question.
  sa_silent,
  sa_refused,  // With another status than "no records".
  not_cached,  // Of a no-delay question.
  declined,    // Unhinted, under QoS.
  over_limit,
  shutting_down,
  behind_gateway,  // And no port has claimed the address.
};
constexpr auto names(Failure) {
  return std::to_array<std::string_view>(
      {"none", "no_endpoint", "unknown_source", "no_ip_route", "bad_destination", "port_down",
       "group_not_joined", "no_peer_answered", "no_path", "constraints_unmet", "sa_silent", "sa_refused",
       "not_cached", "declined", "over_limit", "shutting_down", "behind_gateway"});
}

}  // namespace acmd
