#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "ib/ids.h"

namespace acmd {

// RFC 4391, section 9.1.1: a byte of flags, a queue pair's number and a GID.
struct LinkAddress {
  static constexpr size_t kSize = 20;

  Gid gid() const { return Gid::load(bytes, 4); }
  bool operator==(const LinkAddress&) const = default;

  std::array<uint8_t, kSize> bytes{};
};

// An IPoIB interface, or a bond of some.
struct IpoibLink {
  // The broadcast group has it in its GID.
  PKey pkey() const { return {load_be<uint16_t>(broadcast.bytes, 8)}; }
  bool operator==(const IpoibLink&) const = default;

  int index = 0;
  std::string name;
  LinkAddress own;
  LinkAddress broadcast;
  bool up = false;
  bool running = false;  // It is in its broadcast group.
  bool uses_arp = true;
};

}  // namespace acmd
