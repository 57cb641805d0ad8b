#include "ib/ids.h"

#include "base/number.h"
#include "ib/address.h"

namespace acmd {

std::optional<Guid> Guid::parse(std::string_view text) {
  if (const auto value = parse_number<uint64_t>(text, 16)) return Guid{*value};
  return std::nullopt;
}

std::string Guid::to_string() const { return fmt::format("0x{:016x}", value); }

std::optional<Gid> Gid::parse(std::string_view text) {
  const auto address = Address::parse_ip(text);
  if (!address || address->type() != Address::Type::ipv6) return std::nullopt;
  return load(address->bytes());
}

std::string Gid::to_string() const { return Address{*this}.to_string(); }

std::optional<Lid> Lid::parse(std::string_view text) {
  if (const auto value = parse_number<uint16_t>(text)) return Lid{*value};
  return std::nullopt;
}

std::optional<PKey> PKey::parse(std::string_view text) {
  if (const auto value = parse_number<uint16_t>(text, 16)) return PKey{*value};
  return std::nullopt;
}

std::string PKey::to_string() const { return fmt::format("0x{:04x}", value); }

}  // namespace acmd
