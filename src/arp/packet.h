// The packets of ARP and neighbour discovery that the daemon sends, as RFC 4391 has them for IPoIB.
#pragma once

#include <vector>

#include "ib/address.h"
#include "interfaces/ipoib_link.h"

namespace acmd::arp {

struct Packet {
  uint16_t ether_type = 0;
  LinkAddress to;
  std::vector<uint8_t> body;
};

// To the group that the kernel would ask. The reply goes to the kernel, which takes it for its own.
Packet solicitation(const IpoibLink& link, const Address& source, const Address& target);
// A gratuitous ARP request, or a neighbour advertisement to all nodes. Either mends the entries that others
// have for the address, and makes none. A `router` must say so, or they drop their routes through it.
Packet announcement(const IpoibLink& link, const Address& own, bool router);

}  // namespace acmd::arp
