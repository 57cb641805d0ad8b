// Under `librdmacm auto`, the socket declines what a host with no daemon resolves too. Any answer makes
// rdma_getaddrinfo() put an AF_IB address first (ucma_ib_resolve() in librdmacm), which breaks the programs
// that take its first result for an IP address.
#pragma once

#include <span>

#include "interfaces/ip_stack.h"

namespace acmd {

// Whether the kernel finds the destination's GID by itself. `source` may be empty.
bool ipoib_resolves(IpStack& ip_stack, std::span<const InterfaceAddress> interfaces,
                    const Address& destination, const Address& source);

}  // namespace acmd
