// Which way librdmacm's programs get their paths. Through the kernel is the better one: it asks with the
// whole question, has a time-out and a fallback, and nothing that befalls the daemon can harm the program.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/configuration.h"
#include "config/entries.h"
#include "interfaces/ip_stack.h"

namespace acmd {

// The IP addresses of a hosts file. It can have a million, and is consulted at each change of an interface.
class HostIps {
 public:
  HostIps() = default;
  explicit HostIps(const std::vector<HostEntry>& hosts);

  // One that lies in the prefix of no interface. It takes a binary search for each prefix.
  std::optional<Address> find_off_link(std::span<const InterfaceAddress> interfaces) const;

 private:
  // The address's type and then its bytes, so that each prefix is one range.
  using Key = std::array<uint8_t, 17>;

  static Key key_of(const Address& address);

  std::vector<Key> sorted_;
};

struct WayChoice {
  bool operator==(const WayChoice&) const = default;

  LibrdmacmWay way = LibrdmacmWay::kernel;  // Never `automatic`.
  std::string reason;
};

// All that the choice depends on.
struct WayFacts {
  void configure(const Configuration& configuration);
  WayChoice choose() const;

  LibrdmacmWay option = LibrdmacmWay::automatic;
  bool kernel_only = false;
  std::optional<TcpService> tcp;
  std::string kernel_error;      // Why the kernel cannot ask us; else empty.
  std::vector<Address> own_ips;  // Of the address file.
  HostIps host_ips;
  std::vector<InterfaceAddress> interfaces;
};

constexpr auto names(LibrdmacmWay) { return std::to_array<std::string_view>({"auto", "kernel", "socket"}); }

}  // namespace acmd
