// What the client service counts.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/counters.h"

namespace acmd {

enum class ClientCount : uint8_t { connections, inherited_connections, requests };
constexpr auto names(ClientCount) {
  return std::to_array<std::string_view>({"connections", "inherited_connections", "requests"});
}

enum class ClientDrop : uint8_t {
  malformed,
  unframed,
  too_many_connections,
  too_many_pending,
  too_much_unread,
  vanished,
  too_slow,
  mixed_up
};
constexpr auto names(ClientDrop) {
  return std::to_array<std::string_view>(
      {"client_malformed", "client_unframed", "client_too_many_connections", "client_too_many_pending",
       "client_too_much_unread", "client_vanished", "client_too_slow", "client_mixed_up"});
}

struct ClientSocketStats {
  Counters<ClientCount> counts;
  Counters<ClientDrop> drops;
};

}  // namespace acmd
