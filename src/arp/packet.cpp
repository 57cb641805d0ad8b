#include "arp/packet.h"

namespace acmd::arp {
namespace {

constexpr uint16_t kEtherTypeArp = 0x0806;
constexpr uint16_t kEtherTypeIpv6 = 0x86DD;

using Ipv6Group = std::array<uint8_t, 16>;
constexpr Ipv6Group kAllNodes{0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

Ipv6Group solicited_node_group(const Address& target) {
  const Bytes low = target.bytes().last(3);
  return {0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xFF, low[0], low[1], low[2]};
}

Packet arp_request(const IpoibLink& link, const Address& source, const Address& target) {
  std::vector<uint8_t> body{0, 32, 8, 0, 20, 4, 0, 1};  // InfiniBand, IPv4, their sizes, a request.
  body.resize(56);
  store_bytes(body, 8, link.own.bytes);
  store_bytes(body, 28, source.bytes());
  store_bytes(body, 52, target.bytes());
  return {kEtherTypeArp, link.broadcast, std::move(body)};
}

struct DiscoveryKind {
  uint8_t icmp_type;
  uint8_t flags;
  uint8_t option;  // The type of the one that has our link address.
};

Packet discovery_message(const IpoibLink& link, DiscoveryKind kind, const Address& source,
                         const Ipv6Group& group, const Address& target) {
  constexpr uint8_t kIcmp = 58;
  constexpr uint8_t kPayload = 48;
  std::vector<uint8_t> body{0x60, 0, 0, 0, 0, kPayload, kIcmp, 255};
  body.resize(40 + kPayload);
  store_bytes(body, 8, source.bytes());
  store_bytes(body, 24, group);
  body[40] = kind.icmp_type;
  body[44] = kind.flags;
  store_bytes(body, 48, target.bytes());
  body[64] = kind.option;
  body[65] = 3;  // Times eight bytes, of which the next two are padding.
  store_bytes(body, 68, link.own.bytes);

  // RFC 8200, section 8.1: over the addresses, the length, the protocol and the message.
  uint32_t sum = kPayload + kIcmp;
  for (size_t at = 8; at < body.size(); at += 2) sum += load_be<uint16_t>(body, at);
  while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
  store_be(body, 42, static_cast<uint16_t>(~sum));

  // RFC 4391, section 4: the broadcast group's scope and P_Key, IPv6's signature, and the group's last ten
  // bytes.
  LinkAddress to = link.broadcast;
  to.bytes[6] = 0x60;
  store_bytes(to.bytes, 10, Bytes{group}.last(10));
  return {kEtherTypeIpv6, to, std::move(body)};
}

}  // namespace

Packet solicitation(const IpoibLink& link, const Address& source, const Address& target) {
  if (target.type() == Address::Type::ipv4) return arp_request(link, source, target);
  return discovery_message(link, {.icmp_type = 135, .flags = 0, .option = 1}, source,
                           solicited_node_group(target), target);
}

Packet announcement(const IpoibLink& link, const Address& own, bool router) {
  if (own.type() == Address::Type::ipv4) return arp_request(link, own, own);
  constexpr uint8_t kRouter = 0x80;
  constexpr uint8_t kOverride = 0x20;
  const uint8_t flags = router ? kRouter | kOverride : kOverride;
  return discovery_message(link, {.icmp_type = 136, .flags = flags, .option = 2}, own, kAllNodes, own);
}

}  // namespace acmd::arp
