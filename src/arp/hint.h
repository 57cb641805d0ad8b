// A hint says at which port an IP address was last seen.
#pragma once

#include <cstddef>

#include "ib/address.h"
#include "interfaces/ipoib_link.h"

namespace acmd::arp {

// For each interface: enough for an IPv4 and an IPv6 address on each port of the largest subnet.
inline constexpr size_t kMaxHints = 131'072;

struct Hint {
  bool operator==(const Hint&) const = default;

  Address address;
  LinkAddress link;
};

// Tables and files keep an IPv4 address as ::ffff:a.b.c.d.
using Ipv6Bytes = std::array<uint8_t, 16>;
inline constexpr Ipv6Bytes kMappedIpv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};

inline Ipv6Bytes as_ipv6(const Address& address) {
  Ipv6Bytes bytes = kMappedIpv4;
  store_bytes(bytes, bytes.size() - address.bytes().size(), address.bytes());
  return bytes;
}

inline Address from_ipv6(const Ipv6Bytes& bytes) {
  const bool ipv4 = std::equal(bytes.begin(), bytes.begin() + 12, kMappedIpv4.begin());
  return Address::load(ipv4 ? Address::Type::ipv4 : Address::Type::ipv6, Bytes{bytes}.subspan(ipv4 ? 12 : 0))
      .value();
}

}  // namespace acmd::arp
