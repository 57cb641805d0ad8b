// What the judges share. None of them uses any of the resolver's logic.
#pragma once

#include <string>

#include "resolve/question.h"

namespace acmd::sim {

// How old the evidence may be that a port is at a LID.
inline constexpr Duration kEvidenceAge = 1s;
// How long a daemon may remember "no path", or that nobody has an address.
inline constexpr Duration kFailureMemory = 2s;
// The pace at which a silent SA is asked again. The kernel's is quicker, and floods an SA that is only slow.
inline constexpr Duration kRepeat = 500ms;

struct Objection {
  std::string kind;  // The same for faults that are alike.
  std::string detail;
};

std::string describe(const Question& question);
std::string describe(const Answer& answer);
std::string describe(const SaMessage& message);

}  // namespace acmd::sim
