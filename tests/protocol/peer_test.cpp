#include "protocol/peer.h"

#include <gtest/gtest.h>

namespace acmd {
namespace {

// ff15:4001:ffff:3:400::
constexpr Gid kDefaultPeerGroup{0xFF154001FFFF0003, Guid{0x04ULL << 56}};

// Node 10.0.0.1 asks for "node2", as ibacm writes it.
std::array<uint8_t, 256> ibacm_peer_request() {
  std::array<uint8_t, 256> bytes{1, 0x2C, 1,  1, 0,  0, 0, 1, 0, 0,   0,   0,   0,   0,  1,
                                 2, 1,    64, 2, 64, 1, 0, 0, 0, 'n', 'o', 'd', 'e', '2'};
  bytes[88] = 10;
  bytes[91] = 1;
  kDefaultPeerGroup.store(bytes, 152);
  return bytes;
}

PeerMessage parsed_peer_message(Bytes bytes) {
  const auto message = PeerMessage::parse(bytes);
  EXPECT_TRUE(message);
  return message.value_or(PeerMessage{});
}

TEST(PeerMessage, ReadsAndWritesIbacmsRequest) {
  const PeerMessage request{.transaction = 0x102,
                            .destination = Address::parse("node2").value_or(Address{}),
                            .source = Address::parse("10.0.0.1").value_or(Address{}),
                            .groups = {kDefaultPeerGroup}};
  EXPECT_TRUE(PeerMessage::parse(ibacm_peer_request()) == request);
  EXPECT_EQ(request.encode(), ibacm_peer_request());
}

TEST(PeerMessage, HasItsStatusInTheHighByte) {
  const PeerMessage reply{.kind = PeerMessage::Kind::reply, .status = 3, .groups = {kDefaultPeerGroup}};
  const auto bytes = reply.encode();
  EXPECT_EQ(load_be<uint64_t>(bytes, 0), 0x012C0181'0300'0001U);
  EXPECT_EQ(load_be<uint32_t>(bytes, 16), 0U);
  EXPECT_TRUE(PeerMessage::parse(bytes) == reply);
}

TEST(PeerMessage, RefusesOtherProtocols) {
  for (const size_t offset : {0U, 1U, 2U, 3U, 6U, 7U}) {
    auto bytes = ibacm_peer_request();
    bytes[offset] ^= 2;
    EXPECT_FALSE(PeerMessage::parse(bytes)) << offset;
  }
  const auto bytes = ibacm_peer_request();
  EXPECT_FALSE(PeerMessage::parse(Bytes{bytes}.first(255)));
}

TEST(PeerMessage, ReadsOnlyTheGroupsThatFit) {
  auto bytes = ibacm_peer_request();
  bytes[20] = 255;
  EXPECT_EQ(parsed_peer_message(bytes).groups.size(), PeerMessage::kMaxGroups);
}

TEST(PeerMessage, LeavesMalformedAddressesEmpty) {
  auto bytes = ibacm_peer_request();
  std::fill_n(&bytes[24], 64, 'n');
  bytes[18] = 6;
  EXPECT_FALSE(parsed_peer_message(bytes).destination);
  EXPECT_FALSE(parsed_peer_message(bytes).source);
}

TEST(PeerGroupName, IsTheSameForLimitedAndFullMembers) {
  EXPECT_TRUE((PeerGroupName{PKey{0x7FFF}, Rate{3}, Mtu{4}}.mgid()) == kDefaultPeerGroup);
  EXPECT_TRUE(PeerGroupName::of(kDefaultPeerGroup) == (PeerGroupName{PKey{0xFFFF}, Rate{3}, Mtu{4}}));
  EXPECT_FALSE(PeerGroupName::of({0xFF12401BFFFF0000, Guid{0xFFFFFFFF}}));
  EXPECT_FALSE(PeerGroupName::of({kDefaultPeerGroup.prefix, Guid{kDefaultPeerGroup.guid.value + 1}}));
}

}  // namespace
}  // namespace acmd
