// The values of the option file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "ib/ids.h"
#include "ib/units.h"

namespace acmd {

enum class RouteProtocol : uint8_t { sa, acm };
enum class LoopbackProtocol : uint8_t { none, local };
enum class UnhintedPolicy : uint8_t { decline, answer };

struct AddressFallback {
  bool operator==(const AddressFallback&) const = default;

  bool neighbour = true;
  bool sa = false;
};

struct ServiceIdRange {
  bool contains(uint64_t id) const { return first <= id && id <= last; }
  bool operator==(const ServiceIdRange&) const = default;

  uint64_t first = 0;
  uint64_t last = 0;
};

// The options that steer resolution. An empty time means "never".
struct ResolveOptions {
  bool operator==(const ResolveOptions&) const = default;

  RouteProtocol route_prot = RouteProtocol::sa;
  LoopbackProtocol loopback_prot = LoopbackProtocol::local;
  Duration timeout = 2s;
  unsigned retries = 2;
  unsigned resolve_depth = 1;
  std::optional<unsigned> sa_depth;  // Unset, the window adapts.
  unsigned send_depth = 1;
  unsigned recv_depth = 1024;
  Mtu min_mtu{4};    // 2048
  Rate min_rate{3};  // 10 Gb/s
  std::optional<Duration> addr_timeout = 1440min;
  std::optional<Duration> route_timeout;
  std::optional<Duration> route_refresh = 10min;
  AddressFallback addr_fallback;
  bool sa_traps = false;
  bool table_fetch = true;
  // The service IDs that the QoS policy tells apart. Unset, it may tell any apart.
  std::optional<std::vector<ServiceIdRange>> qos_service_ids;
  UnhintedPolicy qos_unhinted = UnhintedPolicy::decline;
};

}  // namespace acmd
