// The identifiers of InfiniBand, in host order. Zero means "none" for each of them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "base/text.h"

namespace acmd {

struct Guid {
  // Hexadecimal, with or without 0x.
  static std::optional<Guid> parse(std::string_view text);
  std::string to_string() const;

  explicit operator bool() const { return value != 0; }
  auto operator<=>(const Guid&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, Guid guid) {
    return Hash::combine(std::move(hash), guid.value);
  }

  uint64_t value = 0;
};

struct Gid {
  static constexpr size_t kSize = 16;

  // As an IPv6 address is written.
  static std::optional<Gid> parse(std::string_view text);
  static Gid load(Bytes bytes, size_t offset = 0) {
    return {load_be<uint64_t>(bytes, offset), Guid{load_be<uint64_t>(bytes, offset + 8)}};
  }
  void store(MutableBytes bytes, size_t offset = 0) const {
    store_be(bytes, offset, prefix);
    store_be(bytes, offset + 8, guid.value);
  }
  std::string to_string() const;

  bool is_multicast() const { return prefix >> 56 == 0xFF; }
  explicit operator bool() const { return prefix != 0 || guid.value != 0; }
  auto operator<=>(const Gid&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Gid& gid) {
    return Hash::combine(std::move(hash), gid.prefix, gid.guid.value);
  }

  uint64_t prefix = 0;
  Guid guid;
};

struct Lid {
  // Decimal, or hexadecimal with 0x.
  static std::optional<Lid> parse(std::string_view text);
  std::string to_string() const { return std::to_string(value); }

  bool is_unicast() const { return value != 0 && value < 0xC000; }
  // The first of the 2^lmc LIDs that a port has.
  Lid base(uint8_t lmc) const { return {static_cast<uint16_t>(value >> lmc << lmc)}; }
  explicit operator bool() const { return value != 0; }
  auto operator<=>(const Lid&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, Lid lid) {
    return Hash::combine(std::move(hash), lid.value);
  }

  uint16_t value = 0;
};

// The top bit tells a full member from a limited one; the rest names the partition.
struct PKey {
  // Hexadecimal, with or without 0x.
  static std::optional<PKey> parse(std::string_view text);
  std::string to_string() const;

  bool is_full() const { return (value & 0x8000) != 0; }
  PKey full() const { return {static_cast<uint16_t>(value | 0x8000)}; }
  PKey limited() const { return {static_cast<uint16_t>(value & 0x7FFF)}; }
  bool same_partition(PKey other) const { return full() == other.full(); }
  // 0x8000 names no partition either.
  explicit operator bool() const { return limited().value != 0; }
  auto operator<=>(const PKey&) const = default;

  uint16_t value = 0;
};

inline constexpr PKey kDefaultPKey{0xFFFF};

// A virtual function reaches the SA under this GUID, whichever port the SA runs on.
inline constexpr Guid kSaWellKnownGuid{0x0200000000000002};

// The Q_Key of the SA and of the peer protocol.
inline constexpr uint32_t kManagementQKey = 0x80010000;

}  // namespace acmd
