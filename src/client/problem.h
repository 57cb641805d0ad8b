#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "client/acmd.h"

namespace acmd::client {

// Why a request failed.
struct Problem {
  acmd_status status = ACMD_INVALID;
  std::string message;  // Empty where acmd_strerror() says it all.
  uint16_t sa_status = 0;
};

template <class T = void>
using OrProblem = Result<T, Problem>;

template <class... Args>
tl::unexpected<Problem> problem(acmd_status status, fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Problem{status, fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace acmd::client
