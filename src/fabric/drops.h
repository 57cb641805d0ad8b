#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace acmd {

// Why a message was lost between the daemon and an adapter.
enum class FabricDrop : uint8_t {
  sa_send_failed,
  sa_too_long,
  peer_send_failed,
  peer_queue_full,
  peer_receive_failed,
  peer_without_grh,
  probe_send_failed,
};
constexpr auto names(FabricDrop) {
  return std::to_array<std::string_view>({"sa_send_failed", "sa_too_long", "peer_send_failed",
                                          "peer_queue_full", "peer_receive_failed", "peer_without_grh",
                                          "probe_send_failed"});
}

}  // namespace acmd
