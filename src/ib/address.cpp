#include "ib/address.h"

#include <arpa/inet.h>

#include <algorithm>

namespace acmd {

std::optional<Address> Address::from_name(std::string_view name) {
  if (name.empty() || name.find('\0') != std::string_view::npos) return std::nullopt;
  return load(Type::name, {reinterpret_cast<const uint8_t*>(name.data()), name.size()});
}

std::optional<Address> Address::load(Type type, Bytes field) {
  size_t size = 0;
  switch (type) {
    case Type::name: size = static_cast<size_t>(std::ranges::find(field, 0) - field.begin()); break;
    case Type::ipv4: size = sizeof(in_addr); break;
    case Type::ipv6:
    case Type::gid: size = Gid::kSize; break;
    case Type::lid: size = sizeof(Lid); break;
    default: break;
  }
  if (size == 0 || size > std::min(field.size(), kMaxName)) return std::nullopt;
  Address address;
  store_bytes(address.bytes_, 0, field.first(size));
  address.type_ = type;
  address.size_ = static_cast<uint8_t>(size);
  return address;
}

std::optional<Address> Address::parse_ip(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated{text};
  std::array<uint8_t, Gid::kSize> raw{};
  if (inet_pton(AF_INET, terminated.c_str(), raw.data()) == 1) return load(Type::ipv4, raw);
  if (inet_pton(AF_INET6, terminated.c_str(), raw.data()) == 1) return load(Type::ipv6, raw);
  return std::nullopt;
}

std::optional<Address> Address::parse(std::string_view text) {
  if (auto ip = parse_ip(text)) return ip;
  return from_name(text);
}

std::string Address::to_string() const {
  if (type_ == Type::none) return "none";
  if (type_ == Type::name) return printable(name());
  if (type_ == Type::lid) return lid().to_string();
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(type_ == Type::ipv4 ? AF_INET : AF_INET6, bytes_.data(), text.data(), text.size());
}

}  // namespace acmd
