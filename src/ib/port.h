// What is known of a local port.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/counters.h"
#include "ib/ids.h"
#include "ib/units.h"

namespace acmd {

struct PortId {
  // "mlx5_0/1".
  std::string to_string() const { return fmt::format("{}/{}", printable(device), number); }
  auto operator<=>(const PortId&) const = default;

  std::string device;
  uint8_t number = 0;
};

// "initializing" is a link that is up, and that no subnet manager has configured yet.
enum class PortState : uint8_t { down, initializing, armed, active };
constexpr auto names(PortState) {
  return std::to_array<std::string_view>({"down", "initializing", "armed", "active"});
}

struct PortInfo {
  bool active() const { return infiniband && state == PortState::active; }
  bool has_lid(Lid other) const { return lid && other.base(lmc) == lid; }
  bool has_gid(Gid other) const {
    return other == gid || std::ranges::find(alias_gids, other) != alias_gids.end();
  }
  // Where the partition stands in the P_Key table. Of a full and a limited entry, the full one.
  std::optional<uint16_t> pkey_index(PKey partition) const {
    auto found = std::ranges::find(pkeys, partition.full());
    if (found == pkeys.end()) found = std::ranges::find(pkeys, partition.limited());
    if (!partition || found == pkeys.end()) return std::nullopt;
    return static_cast<uint16_t>(found - pkeys.begin());
  }

  bool operator==(const PortInfo&) const = default;

  PortId id;
  Guid device_guid;
  uint8_t device_ports = 1;
  bool infiniband = true;  // False for Ethernet. Such a port only takes up a number in the default names.
  PortState state = PortState::down;
  Gid gid;                      // The first of the GID table.
  std::vector<Gid> alias_gids;  // Its other entries that are in use.
  Lid lid;
  uint8_t lmc = 0;
  Lid sm_lid;
  uint8_t sm_sl = 0;
  Mtu mtu;
  Rate rate;
  Lifetime subnet_timeout;
  bool grh_required = false;
  std::vector<PKey> pkeys;  // The table, in its order. It may end after its last entry in use.
};

// What an event says that a fresh PortInfo cannot show.
enum class PortEvent : uint8_t {
  changed,     // Nothing more.
  was_down,    // The link was lost, though it may be back by now.
  reregister,  // A subnet manager has taken over, and may know nothing of this port's memberships.
};

}  // namespace acmd
