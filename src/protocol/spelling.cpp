#include "protocol/spelling.h"

namespace acmd {

Result<Address> parse_spelt_address(std::string_view text) {
  const std::string_view rest = text.substr(text.find(':') + 1);
  if (text.starts_with("gid:")) {
    if (const auto gid = Gid::parse(rest)) return Address{*gid};
    return fail("'{}' is not a GID: write one as gid:fe80::2:c903:1:2345", excerpt(rest));
  }
  if (text.starts_with("lid:")) {
    if (const auto lid = Lid::parse(rest)) return Address{*lid};
    return fail("'{}' is not a LID: write one as lid:17 or lid:0x11", excerpt(rest));
  }
  const auto address = text.starts_with("name:") ? Address::from_name(rest) : Address::parse(text);
  if (address) return *address;
  return fail("'{}' is not a name: a name has 1 to {} bytes", excerpt(text), Address::kMaxName);
}

std::string spell(const Address& address) {
  const Address::Type type = address.type();
  const bool plain =
      type == Address::Type::name ? parse_spelt_address(address.name()) == address : address.is_ip();
  return plain ? address.to_string() : fmt::format("{}:{}", name_of(type), address);
}

}  // namespace acmd
