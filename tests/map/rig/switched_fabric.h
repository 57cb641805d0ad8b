// A fabric of several levels of switches, with an SM that learns of changes in sweeps that take time, and an
// SA that finds each path by walking its route. It is the truth that the publisher is held against.
#pragma once

#include <memory>
#include <set>

#include "tests/map/rig/sm_view.h"
#include "tests/sim/cluster/subnet.h"

namespace acmd::sim {

// In each pod, each leaf has a trunk to each aggregation switch. Each of those has one to each core switch of
// its own plane.
struct TreeShape {
  size_t pods = 2;
  size_t leaves = 3;  // Of a pod.
  size_t hosts = 3;   // Of a leaf.
  size_t planes = 2;
  size_t cores = 2;  // Of a plane.
  uint8_t lmc = 0;
  uint8_t radix = 0;  // The least number of ports that a switch has.
};

// The first that matches a question sets its path's SL, and may lower its MTU.
struct PolicyRule {
  std::optional<ServiceIdRange> service_ids;
  std::set<Guid> sources;  // Empty for any.
  std::set<Guid> destinations;
  PKey destinations_in;  // Only the members of this partition.
  uint8_t sl = 0;
  Mtu mtu_limit{5};
};
using PolicyRules = std::vector<PolicyRule>;

std::string policy_file(const PolicyRules& rules);

// All that the SA answers from.
struct SmState {
  // As OpenSM's pr_rcv_get_path_parms(). `errors` counts the lines that it would log.
  std::optional<PathRecord> path(const PathQuery& query, size_t* errors = nullptr) const;
  // As that, but whatever partitions the ports are in.
  std::optional<PathRecord> route(const PathQuery& query) const;
  SaAnswer answer(const SaMessage& request) const;

  SmView view;
  std::map<Guid, Lid> lids;  // By port and alias GUID.
  PolicyRules policy;
  // Changes each path in a way that no table shows.
  std::function<void(PathRecord&)> quirk;
};

class SwitchedFabric {
 public:
  struct Host {
    Lid lid;
    SmNode node;  // Its port's peer is where its cable leads.
    bool up = true;
  };
  struct Trunk {
    Lid lower;
    uint8_t lower_port = 0;
    Lid upper;
    uint8_t upper_port = 0;
    Link link;
    bool up = true;
  };
  // Up and down leaves some pairs without a route, where the shortest paths go round a missing trunk.
  enum class Engine : uint8_t { up_down, shortest_paths };

  // GUIDs and LIDs have nothing to do with a port's place. The SM runs on the first host.
  SwitchedFabric(Scheduler& scheduler, const TreeShape& shape);

  // The SM takes in all that was changed, step by step. A sweep that is asked for meanwhile follows.
  void sweep(Duration duration = 1s);
  bool sweeping() const { return sweeps_left_ > 0; }
  // The SM's periodic check.
  void light_sweep() { state_.view.activity += static_cast<uint32_t>(switches_.size()); }
  // A new SM knows all at once, and has sent this many packets by then.
  void restart_sm(uint32_t activity);
  // Needs no sweep.
  void set_aliases(size_t host, const std::vector<Guid>& aliases);
  static void swap_cables(Host& one, Host& other);
  static void swap_upper_ends(Trunk& one, Trunk& other);
  void set_quirk(std::function<void(PathRecord&)> quirk);

  const SmState& sm() const { return state_; }
  uint32_t activity() const { return state_.view.activity; }

  std::vector<Host> hosts;
  std::vector<Trunk> trunks;  // Those of the leaves come first.
  std::optional<PolicyRules> policy;
  Engine engine = Engine::up_down;
  uint64_t routing_seed = 0;          // Another gives other routes.
  std::pair<Lid, Lid> missing_route;  // This switch has none to that LID, unless it is its own host's.
  Lid narrow_sockets;                 // This leaf's ports for hosts have an MTU of 2,048.
  // Called whenever the SA's answers may have changed.
  std::function<void()> on_change;

 private:
  struct Routing;
  struct Distances;

  void next_step();
  void discover();
  void route();
  void activate();
  void announce() const;

  std::map<Lid, SmNode> switches_;
  std::map<Lid, unsigned> levels_;
  SmState state_;
  std::shared_ptr<const Distances> distances_;
  Timer timer_;
  Duration step_time_{};
  unsigned step_ = 0;
  unsigned sweeps_left_ = 0;
};

}  // namespace acmd::sim
