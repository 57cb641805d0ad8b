// Host lists, as Slurm writes them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace acmd {

inline constexpr size_t kMaxHostListSize = 100'000;
inline constexpr size_t kMaxHostListName = 255;

// Expands "node[1-3,5]", "node[008-012]", "rack[1-2]n[1-4]", "10.0.0.[1-9]" or "[4-7]", and lists of those
// with commas or blanks between them. A range is as wide as its first number. Order and repeats are kept.
// A list that is empty or past a limit is refused before any of it is expanded.
Result<std::vector<std::string>> expand_host_list(std::string_view text);

}  // namespace acmd
