// The cluster's SA as the publisher sees it: with the tables of nodes, ports, links and partitions. It is
// out, slow and lossy when the cluster's SA is, but has a queue of its own.
#pragma once

#include <string>

#include "tests/map/rig/sm_view.h"
#include "tests/sim/cluster/cluster.h"

namespace acmd::sim {

class SurveyLink final : public SaLink {
 public:
  // Ports hang on leaf switches in the order of their indexes, and those on one spine. A port's bottleneck is
  // the leaf's end of its cable. Virtual functions are in no table.
  static constexpr size_t kPortsOfLeaf = 240;

  SurveyLink(Cluster& cluster, const Port& port) : cluster_(cluster), port_(port) {}

  void send(const PortInfo& believed, Bytes message, Duration timeout) override;
  bool accept_reports() override { return false; }
  // The subnet's QoS rules, as OpenSM's file.
  std::string policy_text() const;

  Receiver receiver;
  bool sweeping = false;  // The SM sends packets without rest.
  // Changes each path before it is given, in a way that no table and no count of the SM's shows.
  std::function<void(PathRecord&)> tamper;

 private:
  SaAnswer paths(const PathQuery& query) const;
  void sweep_if_changed();
  void add_leaf(size_t leaf);

  Cluster& cluster_;
  const Port& port_;
  std::vector<uint64_t> fabric_seen_;
  std::optional<std::vector<QosRule>> qos_seen_;
  SmView view_;
};

}  // namespace acmd::sim
