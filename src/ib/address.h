#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"
#include "base/counters.h"
#include "ib/ids.h"

namespace acmd {

// Anything by which a port can be asked for. It holds no pointer, and never allocates.
class Address {
 public:
  // The values are those of the peer protocol.
  enum class Type : uint8_t { none, name, ipv4, ipv6, gid, lid };

  // The protocols' fields have 64 bytes, and end a name with a zero.
  static constexpr size_t kFieldSize = 64;
  static constexpr size_t kMaxName = kFieldSize - 1;

  Address() = default;
  explicit Address(Gid gid) : type_(Type::gid), size_(Gid::kSize) { gid.store(bytes_); }
  explicit Address(Lid lid) : type_(Type::lid), size_(sizeof lid.value) { store_be(bytes_, 0, lid.value); }
  // Empty where the name is empty, too long or holds a zero byte.
  static std::optional<Address> from_name(std::string_view name);
  // Reads the start of `field`, in network order, and ignores what follows the address. Empty where the type
  // is unknown, the field is too short or the name is not one.
  static std::optional<Address> load(Type type, Bytes field);
  static std::optional<Address> parse_ip(std::string_view text);
  // An IP address where the text is one, else a name.
  static std::optional<Address> parse(std::string_view text);

  Type type() const { return type_; }
  bool is_ip() const { return type_ == Type::ipv4 || type_ == Type::ipv6; }
  // Whether any port may have it, unlike a GID or a LID.
  bool needs_lookup() const { return is_ip() || type_ == Type::name; }
  explicit operator bool() const { return type_ != Type::none; }
  // In network order; a name as it was spelt, without its zero.
  Bytes bytes() const { return {bytes_.data(), size_}; }
  // The same, and zeros after it.
  const std::array<uint8_t, kFieldSize>& field() const { return bytes_; }
  // The raw name. Show to_string() instead.
  std::string_view name() const { return {reinterpret_cast<const char*>(bytes_.data()), size_}; }
  Gid gid() const { return Gid::load(bytes_); }
  Lid lid() const { return {load_be<uint16_t>(bytes_, 0)}; }
  // Always printable ASCII.
  std::string to_string() const;

  // Names are equal in any letter case.
  bool operator==(const Address& other) const {
    if (type_ != other.type_ || size_ != other.size_) return false;
    size_t at = 0;
    do {
      if (word(at) != other.word(at) && folded_word(at) != other.folded_word(at)) return false;
    } while ((at += kWord) < size_);
    return true;
  }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Address& address) {
    size_t at = 0;
    do {
      hash = Hash::combine(std::move(hash), address.folded_word(at));
    } while ((at += kWord) < address.size_);
    return hash;
  }

 private:
  // A cache hit reads, hashes and compares several addresses, so all that goes a word at a time.
  static constexpr size_t kWord = sizeof(uint64_t);
  static constexpr uint64_t kEachByte = 0x0101010101010101;

  uint64_t word(size_t at) const { return load_host<uint64_t>(bytes_, at); }

  // With a name's capitals in lower case.
  uint64_t folded_word(size_t at) const {
    const uint64_t raw = word(at);
    // A capital has bit 6 and lacks bit 5.
    if (type_ != Type::name || (raw & ~(raw << 1) & 0x40 * kEachByte) == 0) return raw;
    // Each sum carries into the top bit of the bytes that are at least that character.
    const uint64_t low = raw & 0x7F * kEachByte;
    const uint64_t capitals =
        (low + (0x80 - 'A') * kEachByte) & ~(low + (0x80 - ('Z' + 1)) * kEachByte) & ~raw;
    return raw | (capitals & 0x80 * kEachByte) >> 2;
  }

  std::array<uint8_t, kFieldSize> bytes_{};  // Zero past size_.
  Type type_ = Type::none;
  uint8_t size_ = 0;
};

constexpr auto names(Address::Type) {
  return std::to_array<std::string_view>({"none", "name", "ipv4", "ipv6", "gid", "lid"});
}

}  // namespace acmd
