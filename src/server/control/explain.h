// Why a question failed, in words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "resolve/question.h"
#include "status/findings.h"

namespace acmd {

// It does not name the destination, so that many failures can be told as one.
struct Explanation {
  std::string_view step;  // "endpoint", "address" or "path".
  std::string problem;
  std::string cure;
  bool remembered = false;  // It failed a moment ago, and nobody was asked again.
};

// The findings that bear on an answer: those about its addresses and, for a failure, its likely causes.
std::vector<Finding> findings_about(const Question& question, const Answer& answer, const HostView& host,
                                    const std::vector<Finding>& all);

// For an answer that is a failure. `causes` come from findings_about().
Explanation explain(const Question& question, const Answer& answer, const std::vector<Finding>& causes);

}  // namespace acmd
