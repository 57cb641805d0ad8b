#pragma once

#include <gtest/gtest.h>

#include "interfaces/ip_stack.h"

namespace acmd::arp {

inline Address ip(std::string_view text) { return Address::parse_ip(text).value(); }

inline InterfaceAddress own(std::string_view text, uint8_t prefix_length, int interface_index = 1) {
  return {.address = ip(text), .interface_index = interface_index, .prefix_length = prefix_length};
}

}  // namespace acmd::arp
