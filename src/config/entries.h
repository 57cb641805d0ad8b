// What the address, hosts and route files hold.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ib/address.h"
#include "ib/port.h"

namespace acmd {

// A line of the address file.
struct AddressEntry {
  bool operator==(const AddressEntry&) const = default;

  Address address;
  PortId port;
  std::optional<PKey> pkey;  // Empty for "default": the first entry of the port's table.
  std::string place;         // "FILE:LINE", for messages.
};

// A line of the hosts file.
struct HostEntry {
  bool operator==(const HostEntry&) const = default;

  Address address;
  Gid gid;
};

// A line of one port's block in the route file.
struct RouteEntry {
  bool operator==(const RouteEntry&) const = default;

  Guid guid;
  Lid lid;
  uint8_t sl = 0;
  Mtu mtu;
  Rate rate;
};

}  // namespace acmd
