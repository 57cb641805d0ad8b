// A child that does what may hang, or reads what the network sends. Its standard input is a stream socket to
// its parent, and it ends when that closes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace acmd {

// Where a helper finds the one further descriptor that it may be given.
inline constexpr int kHelperDescriptor = 3;

struct HelperProcess {
  pid_t pid = 0;
  Fd socket;
};

// Helpers lie beside the program that starts them.
std::string helper_program(std::string_view name);
// The caller must wait for it.
Result<HelperProcess> spawn_helper(std::vector<std::string> words, std::optional<int> descriptor = {});
// A helper's first step: it closes all descriptors above `last_kept`, and gives up its parent's powers.
// One that keeps kHelperDescriptor has all that it needs, and can open nothing. See io/privileges.h.
Result<> become_helper(int last_kept);

}  // namespace acmd
