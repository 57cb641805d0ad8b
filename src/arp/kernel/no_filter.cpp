// In the place of tc_filter.cpp, in a build that lacks what that needs.
#include "arp/kernel/tc_filter.h"

namespace acmd::arp {

Result<std::unique_ptr<Filter>> attach_filter(EventLoop& /*loop*/, Log& /*log*/, int /*interface_index*/) {
  return fail("this acmd was built without libbpf, or without a compiler for BPF");
}

}  // namespace acmd::arp
