// What one port's requests have cost the SA, and what befell them on the way.
#pragma once

#include <vector>

#include "base/time.h"
#include "ib/ids.h"

namespace acmd::sim {

// Each host exists twice for the SA: as it is, and as a twin that runs no daemon. Both see the same fabric
// and the same faults, but the twins have a queue of their own, so neither side holds up the other.
enum class Side : uint8_t { host, twin };

// A line of level ERROR in OpenSM's log. The numbers are those of its osm_sa_path_record.c.
struct SaError {
  enum class Code : uint16_t { pkey_not_shared = 0x1F1A, sl_against_policy = 0x1F1F };

  bool operator==(const SaError&) const = default;

  Code code{};
  Gid destination;
  PKey pkey;
};

struct Bill {
  // Requests that the SA has worked on.
  size_t paths = 0;
  size_t tables = 0;  // Of paths or of nodes.
  size_t others = 0;
  Duration table_time{};
  std::vector<SaError> errors;

  // Requests and replies that the wire has lost, or that found no SA or no port.
  size_t losses = 0;
  TimePoint last_loss;
  // Those of them that the SA had worked on, and requests that the wire has doubled.
  size_t wasted = 0;
  // How long the wire has held messages back, in all and in how many cases, and when the last one arrives.
  Duration held{};
  size_t held_messages = 0;
  TimePoint held_until;
};

}  // namespace acmd::sim
