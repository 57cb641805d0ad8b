#include "protocol/peer.h"

#include <algorithm>

namespace acmd {
namespace {

// Base version 1, class 0x2C, class version 1, and the method.
constexpr uint32_t kPeerRequest = 0x012C0101;
constexpr uint32_t kPeerReply = 0x012C0181;
constexpr uint16_t kPeerResolveControl = 1;

constexpr size_t kPeerStatusAt = 4;
constexpr size_t kPeerControlAt = 6;
constexpr size_t kPeerTransactionAt = 8;
constexpr size_t kPeerGroupCountAt = 20;
constexpr size_t kPeerGroupsAt = 152;

// An address has a type, a length in the next byte, and a field.
struct PeerAddressPlace {
  // The length is not read: ibacm always says 64, and ignores it too.
  Address load(Bytes bytes) const {
    return Address::load(static_cast<Address::Type>(bytes[type_at]),
                         bytes.subspan(field_at, Address::kFieldSize))
        .value_or(Address{});
  }
  void store(MutableBytes bytes, const Address& address) const {
    if (!address) return;
    bytes[type_at] = static_cast<uint8_t>(address.type());
    bytes[type_at + 1] = Address::kFieldSize;
    store_bytes(bytes, field_at, address.bytes());
  }

  size_t type_at;
  size_t field_at;
};
constexpr PeerAddressPlace kPeerDestination{16, 24};
constexpr PeerAddressPlace kPeerSource{18, 88};

// A transient group of site-local scope, and the protocol's signature.
constexpr uint64_t kPeerGroupSignature = 0xFF154001;

}  // namespace

std::optional<PeerMessage> PeerMessage::parse(Bytes bytes) {
  if (bytes.size() < kSize) return std::nullopt;
  const auto start = load_be<uint32_t>(bytes, 0);
  if (start != kPeerRequest && start != kPeerReply) return std::nullopt;
  if (load_be<uint16_t>(bytes, kPeerControlAt) != kPeerResolveControl) return std::nullopt;

  PeerMessage message{.kind = start == kPeerReply ? Kind::reply : Kind::request,
                      .status = bytes[kPeerStatusAt],
                      .transaction = load_be<uint64_t>(bytes, kPeerTransactionAt),
                      .destination = kPeerDestination.load(bytes),
                      .source = kPeerSource.load(bytes)};
  for (size_t i = 0; i < std::min<size_t>(bytes[kPeerGroupCountAt], kMaxGroups); ++i) {
    message.groups.push_back(Gid::load(bytes, kPeerGroupsAt + i * Gid::kSize));
  }
  return message;
}

std::array<uint8_t, PeerMessage::kSize> PeerMessage::encode() const {
  std::array<uint8_t, kSize> bytes{};
  store_be(bytes, 0, kind == Kind::reply ? kPeerReply : kPeerRequest);
  bytes[kPeerStatusAt] = status;
  store_be(bytes, kPeerControlAt, kPeerResolveControl);
  store_be(bytes, kPeerTransactionAt, transaction);
  kPeerDestination.store(bytes, destination);
  kPeerSource.store(bytes, source);
  const size_t count = std::min(groups.size(), kMaxGroups);
  bytes[kPeerGroupCountAt] = static_cast<uint8_t>(count);
  for (size_t i = 0; i < count; ++i) groups[i].store(bytes, kPeerGroupsAt + i * Gid::kSize);
  return bytes;
}

std::optional<PeerGroupName> PeerGroupName::of(Gid mgid) {
  const PeerGroupName name{.pkey = {static_cast<uint16_t>(mgid.prefix >> 16)},
                           .rate = {static_cast<uint8_t>(mgid.prefix)},
                           .mtu = {static_cast<uint8_t>(mgid.guid.value >> 56)}};
  return name.mgid() == mgid ? std::optional{name} : std::nullopt;
}

Gid PeerGroupName::mgid() const {
  return {kPeerGroupSignature << 32 | uint64_t{pkey.full().value} << 16 | rate.code,
          Guid{uint64_t{mtu.code} << 56}};
}

}  // namespace acmd
