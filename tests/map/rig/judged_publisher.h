// Seeded schedules of changes and faults, in which each answer under each head is held against the SA's
// history.
//
// An answer is right if the SA gave the same at some time between its head's date and the head's writing.
// There are three exceptions, which docs/map.md states:
// - On a large fabric a port may for a while keep a partition or an alias GUID that it has lost.
// - A head that could not wait for the end of a sweep may keep a path whose route the SM has yet to mend.
// - What no table shows is found by chance. It must be gone after kQuirkBound, and stay gone.
#pragma once

#include <string>

#include "base/time.h"

namespace acmd::sim {

inline constexpr Duration kQuirkBound = 30s;

struct PublisherVerdict {
  std::string objection;  // With the schedule's story. Empty where all was right, and the map ended whole.
  size_t answers = 0;     // That were judged.
  size_t excused = 0;
};

PublisherVerdict judge_publisher(uint64_t seed);

}  // namespace acmd::sim
