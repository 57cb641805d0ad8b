#pragma once

#include <compare>
#include <cstdint>
#include <utility>

namespace acmd {

// On whose behalf work is done. Limits apply to each requester, and queues serve them in turn.
struct Requester {
  enum class Kind : uint8_t { daemon, kernel, user, tcp_client, group_member };

  static constexpr Requester daemon() { return {Kind::daemon, 0}; }
  static constexpr Requester kernel() { return {Kind::kernel, 0}; }
  static constexpr Requester user(uint32_t uid) { return {Kind::user, uid}; }

  auto operator<=>(const Requester&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Requester& requester) {
    return Hash::combine(std::move(hash), requester.kind, requester.id);
  }

  Kind kind = Kind::daemon;
  uint32_t id = 0;
};

}  // namespace acmd
