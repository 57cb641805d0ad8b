// What libacmd adds to a resolve or multipath request, in header bytes that ibacm's own clients leave zero.
#pragma once

#include <algorithm>
#include <optional>

#include "base/time.h"
#include "protocol/client_wire.h"

namespace acmd::acm {

// A daemon that does not know of them ignores them.
struct RequestNotes {
  static RequestNotes of(Bytes message) {
    const auto ticks = load_be<uint16_t>(message, kTimeoutAt);
    return {ticks == 0 ? std::nullopt : std::optional{ticks * kTick},
            (message[wire::kDataAt] & kLibrary) != 0};
  }

  // Leaves other kinds of request as they are. A time-out of over ten minutes is not told.
  void write_to(MutableBytes message) const {
    const Opcode opcode = RequestId::of(message).opcode;
    if (opcode != Opcode::resolve && opcode != Opcode::multipath) return;
    const auto ticks = timeout ? std::max(*timeout, Duration{}) / kTick + 1 : 0;
    store_be(message, kTimeoutAt, static_cast<uint16_t>(ticks <= UINT16_MAX ? ticks : 0));
    if (from_library) message[wire::kDataAt] |= kLibrary;
  }

  // After this long nobody waits for the answer. The daemon then refuses with Status::timed_out and no cause.
  std::optional<Duration> timeout;
  bool from_library = false;  // For a program, and not for one of the tools.

  static constexpr size_t kTimeoutAt = wire::kDataAt + 1;
  static constexpr uint8_t kLibrary = 0x80;
  static constexpr Duration kTick = 10ms;
};

}  // namespace acmd::acm
