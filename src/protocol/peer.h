// The messages that daemons exchange to resolve addresses.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <optional>

#include "ib/address.h"
#include "ib/units.h"

namespace acmd {

struct PeerMessage {
  static constexpr size_t kSize = 256;
  static constexpr size_t kMaxGroups = 6;

  enum class Kind : uint8_t { request, reply };

  // Empty where it is not a well-formed message of this protocol. An address that is absent or not
  // well-formed is left empty.
  static std::optional<PeerMessage> parse(Bytes bytes);
  std::array<uint8_t, kSize> encode() const;

  bool operator==(const PeerMessage&) const = default;

  Kind kind = Kind::request;
  uint8_t status = 0;  // Of a reply, with the client protocol's values: zero is success.
  uint64_t transaction = 0;
  Address destination;
  Address source;
  absl::InlinedVector<Gid, kMaxGroups> groups;  // Least preferred first.
};

// What tells the daemons' multicast groups apart.
struct PeerGroupName {
  // Empty for a group that is not of this protocol.
  static std::optional<PeerGroupName> of(Gid mgid);
  Gid mgid() const;

  bool operator==(const PeerGroupName&) const = default;

  PKey pkey;
  Rate rate;
  Mtu mtu;
};

}  // namespace acmd
