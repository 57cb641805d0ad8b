#pragma once

#include "interfaces/ip_stack.h"

namespace acmd::arp {

inline bool in_subnet(const Address& address, const InterfaceAddress& own) {
  if (address.type() != own.address.type()) return false;
  for (size_t bit = 0; bit < own.prefix_length; ++bit) {
    if (((address.field()[bit / 8] ^ own.address.field()[bit / 8]) & 0x80U >> bit % 8) != 0) return false;
  }
  return true;
}

}  // namespace acmd::arp
