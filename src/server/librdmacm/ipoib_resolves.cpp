#include "server/librdmacm/ipoib_resolves.h"

#include <algorithm>

namespace acmd {
namespace {

// fe80::/10.
bool is_link_local(const Address& address) {
  return address.type() == Address::Type::ipv6 && load_be<uint16_t>(address.bytes(), 0) >> 6 == 0xFE80 >> 6;
}

}  // namespace

bool ipoib_resolves(IpStack& ip_stack, std::span<const InterfaceAddress> interfaces,
                    const Address& destination, const Address& source) {
  if (!destination.is_ip()) return destination.type() == Address::Type::gid;
  // Only the kernel is told on which interface such an address lies.
  if (is_link_local(destination)) return true;
  const auto interface_with = [&](const Address& address) {
    return std::ranges::find(interfaces, address, &InterfaceAddress::address);
  };
  const Address* const from = source ? &source : ip_stack.source_for(destination);
  const auto interface = from != nullptr ? interface_with(*from) : interfaces.end();
  if (interface == interfaces.end()) return false;
  return interface_with(destination) != interfaces.end() ||
         ip_stack.reach(destination, interface->address, interface->interface_index) == IpReach::on_link;
}

}  // namespace acmd
