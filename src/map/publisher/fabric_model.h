// The ends of paths and the cables between switches, as OpenSM's pr_rcv_get_path_parms() sees them.
#pragma once

#include <string>
#include <vector>

#include "map/publisher/fabric_tables.h"

namespace acmd::publisher {

// A port that has paths: that of a host or a router, or the switch in which the SM runs.
struct EndPort {
  size_t lids() const { return size_t{1} << lmc; }

  Lid lid;
  uint8_t lmc = 0;
  const Node* node = nullptr;
  uint32_t leaf = 0;  // Among the model's switches.
  Capacity own;       // All that bounds its path to itself.
  Capacity link;      // With the other end of its cable.
};

struct Switch {
  // Where its port of this number leads to another switch.
  struct Trunk {
    uint32_t peer = 0;
    Capacity capacity;
  };

  Lid lid;
  const Node* node = nullptr;  // Null for the stand-in between two hosts that are cabled to each other.
  std::vector<std::optional<Trunk>> trunks;
  std::vector<uint32_t> neighbours;
  std::vector<uint32_t> hosts;  // Among the model's ports.
};

// It points into the tables, whose list of nodes must not change while it is used.
class FabricModel {
 public:
  FabricModel(const FabricTables& tables, Lid sm_lid);

  const std::vector<EndPort>& ports() const { return ports_; }
  const std::vector<Switch>& switches() const { return switches_; }
  // What a route between two leaves lets through, unless it crosses a slow trunk. No trunk counts as wider.
  Capacity usual_route() const { return usual_route_; }
  // Whether that is less than some hosts could use.
  bool trunks_limit_hosts() const { return usual_route_ != widest_host_; }
  // Whether a host that is plugged into this leaf can have other paths than it would have on most.
  bool sets_hosts_apart(const Switch& leaf) const;
  // These change with any end port, and with any trunk.
  size_t ports_hash() const { return ports_hash_; }
  size_t trunks_hash() const { return trunks_hash_; }

 private:
  void add_trunks(const FabricTables& tables, const std::map<Lid, uint32_t>& switch_at);

  std::vector<EndPort> ports_;  // By LID.
  std::vector<Switch> switches_;
  Capacity widest_host_;
  uint8_t widest_own_mtu_ = 0;
  Capacity usual_route_;
  size_t ports_hash_ = 0;
  size_t trunks_hash_ = 0;
};

// Sorts ports by all that OpenSM asks of a path's ends: their kind, their capabilities and their QoS groups.
class PortTypes {
 public:
  // A number for each of the model's ports. Ports with the same are alike to the SA, but for their cables and
  // partitions. A number keeps its meaning as long as this object and the groups do.
  std::vector<uint32_t> of(const FabricModel& model, Lid sm_lid, std::span<const PortGroup> groups);

 private:
  std::map<std::vector<uint64_t>, uint32_t> numbers_;
};

}  // namespace acmd::publisher
