// The kernel sends each request to all who listen, and takes the first reply, even a refusal. NVIDIA's ibarr
// listens too, and alone knows the addresses and the floating LIDs of other subnets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "status/findings.h"

namespace acmd {

// The netlink ports of the sockets, other than ours, that get the kernel's requests.
std::vector<uint32_t> other_kernel_listeners(int our_socket);
// Empty where there is none.
std::optional<Finding> other_listeners_finding(const std::vector<uint32_t>& ports);

}  // namespace acmd
