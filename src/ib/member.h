// Multicast member records: how a port joins and leaves a group.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "ib/ids.h"
#include "ib/units.h"

namespace acmd {

// A set of the four ways to be in a group.
struct JoinState {
  static constexpr size_t kBits = 4;
  static constexpr std::array<std::string_view, kBits> kNames{"full", "non-member", "send-only",
                                                              "send-only-full"};

  static constexpr JoinState bit(size_t index) { return {static_cast<uint8_t>(1U << index)}; }
  // Names with commas between them.
  static std::optional<JoinState> parse(std::string_view text);
  // The same, or "none".
  std::string to_string() const;

  constexpr bool contains(JoinState other) const { return (bits & other.bits) == other.bits; }
  constexpr JoinState without(JoinState other) const { return {static_cast<uint8_t>(bits & ~other.bits)}; }
  // Only the two kinds of full member create a group, and it lasts only while it has one of them.
  constexpr bool keeps_group() const { return (bits & 0x9) != 0; }

  constexpr JoinState operator|(JoinState other) const { return {static_cast<uint8_t>(bits | other.bits)}; }
  constexpr JoinState operator&(JoinState other) const { return {static_cast<uint8_t>(bits & other.bits)}; }
  constexpr JoinState& operator|=(JoinState other) { return *this = *this | other; }
  constexpr explicit operator bool() const { return bits != 0; }
  bool operator==(const JoinState&) const = default;

  uint8_t bits = 0;
};

inline constexpr JoinState kFullMember = JoinState::bit(0);
inline constexpr JoinState kNonMember = JoinState::bit(1);
inline constexpr JoinState kSendOnlyNonMember = JoinState::bit(2);
inline constexpr JoinState kSendOnlyFullMember = JoinState::bit(3);

// The component mask. A value with a selector has two bits, and counts only where both are set.
namespace member_mask {
inline constexpr uint64_t kMgid = 1U << 0;
inline constexpr uint64_t kPortGid = 1U << 1;
inline constexpr uint64_t kQKey = 1U << 2;
inline constexpr uint64_t kMlid = 1U << 3;
inline constexpr uint64_t kMtu = 3U << 4;
inline constexpr uint64_t kTclass = 1U << 6;
inline constexpr uint64_t kPKey = 1U << 7;
inline constexpr uint64_t kRate = 3U << 8;
inline constexpr uint64_t kLifetime = 3U << 10;
inline constexpr uint64_t kSl = 1U << 12;
inline constexpr uint64_t kFlowLabel = 1U << 13;
inline constexpr uint64_t kHopLimit = 1U << 14;
inline constexpr uint64_t kScope = 1U << 15;
inline constexpr uint64_t kJoinState = 1U << 16;
inline constexpr uint64_t kProxyJoin = 1U << 17;

// What every join and leave names, and what a join needs to create its group.
inline constexpr uint64_t kMembership = kMgid | kPortGid | kJoinState;
inline constexpr uint64_t kCreate = kMembership | kQKey | kTclass | kPKey | kSl | kFlowLabel;
}  // namespace member_mask

struct MemberRecord {
  static constexpr size_t kSize = 52;

  // Both need kSize bytes.
  static MemberRecord load(Bytes bytes);
  void store(MutableBytes bytes) const;

  // For a group's record: whether it is what `join` asks for, in the fields that `mask` names.
  bool meets(const MemberRecord& join, uint64_t mask) const;

  // For a group's record: the join whose answer is this very group.
  MemberRecord as_join() const;

  bool operator==(const MemberRecord&) const = default;

  Gid mgid;
  Gid port_gid;
  uint32_t qkey = 0;
  Lid mlid;
  Selected<Mtu> mtu;
  uint8_t tclass = 0;
  PKey pkey;
  Selected<Rate> rate;
  Selected<Lifetime> lifetime;
  uint8_t sl = 0;
  uint32_t flow_label = 0;
  uint8_t hop_limit = 0;
  uint8_t scope = 0;
  JoinState join_state;
  bool proxy_join = false;
};

// An MGID's third and fourth bytes say whose group it is.
inline uint16_t signature_of(Gid mgid) { return static_cast<uint16_t>(mgid.prefix >> 32); }
inline bool is_ipoib_group(Gid mgid) { return signature_of(mgid) == 0x401B || signature_of(mgid) == 0x601B; }
inline bool is_resolution_group(Gid mgid) { return mgid.prefix >> 32 == 0xFF154001; }

}  // namespace acmd
