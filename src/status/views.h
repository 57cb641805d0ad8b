// What the resolver shows of itself: copies, which stay valid whatever happens next.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ib/address.h"
#include "ib/path.h"
#include "ib/sa_records.h"
#include "sa/client.h"
#include "status/stats.h"
#include "trust/candidate.h"
#include "trust/sources.h"

namespace acmd {

enum class Subscription : uint8_t { off, pending, active, refused, unavailable };
constexpr auto names(Subscription) {
  return std::to_array<std::string_view>({"off", "pending", "active", "refused", "unavailable"});
}

struct PortView {
  PortInfo info;
  std::string error;  // Why the SA cannot be reached through it at all; usually empty.
  SaHealth sa_health = SaHealth::untried;
  Duration sa_health_for{};
  std::optional<SaFeatures> sa_features;
  Subscription subscription = Subscription::off;
  unsigned sa_window = 0;
  size_t sa_in_flight = 0;
  size_t sa_queued = 0;
  SaStats sa_stats;
  Counters<ProbeResult> probes;
  uint64_t ignored_probes = 0;  // Silent, though the destination was there.
  bool flapping = false;
};

// Unlike its number, this stays the same while other endpoints come and go.
struct EndpointId {
  std::string to_string() const { return fmt::format("{} P_Key {}", port, partition); }
  auto operator<=>(const EndpointId&) const = default;

  PortId port;
  PKey partition;  // With the top bit set.
};

enum class LocalOrigin : uint8_t { address_file, host_name, interface };
constexpr auto names(LocalOrigin) {
  return std::to_array<std::string_view>({"address_file", "host_name", "interface"});
}

struct LocalAddress {
  bool operator==(const LocalAddress&) const = default;

  Address address;
  LocalOrigin origin = LocalOrigin::address_file;
  int interface_index = 0;
};

struct PeerGroupView {
  Gid mgid;
  Rate rate;
  Mtu mtu;
  Lid mlid;                         // Zero unless joined.
  std::optional<SaStatus> refusal;  // The SA's answer to the last join, if it refused.
};

struct EndpointView {
  unsigned number = 0;
  EndpointId id;
  Guid device_guid;
  uint8_t device_ports = 0;
  PKey pkey;  // As in the port's table.
  bool usable = false;
  std::string error;  // Why it has no queue pair; usually empty.
  std::vector<LocalAddress> addresses;
  std::vector<PeerGroupView> groups;  // The first is that of min_rate and min_mtu.
  size_t cached_addresses = 0;
  size_t cached_paths = 0;
  size_t pending = 0;
  Counters<ClientCounter> counters;
};

// A line of the address file that serves nothing at present.
struct IdleAddress {
  enum class Reason : uint8_t { no_device, no_port, not_infiniband, no_pkey, port_down };

  bool operator==(const IdleAddress&) const = default;

  Address address;
  std::string place;
  Reason reason = Reason::no_device;
  std::string message;
  PortId port;
};

// An address that two ports keep claiming.
struct AddressConflict {
  Address address;
  Gid first;
  Gid second;
  bool ours = false;  // `first` is this host.
  Duration age{};     // Since the last such claim.
};

struct CachedAddress {
  Address address;
  Gid gid;
  AddressOrigin origin = AddressOrigin::none;
  Duration age{};
  bool suspect = false;  // It would be confirmed before use.
};

struct CachedPath {
  PathConstraints constraints;
  PathRecord path;
  PathOrigin origin = PathOrigin::none;
  Duration age{};
  Reason reason = Reason::fresh;
  bool suspect = false;  // The SA would be asked before use.
  bool used = false;     // Some client has had it.
};

}  // namespace acmd
