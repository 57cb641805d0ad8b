// The simulated SA as the publisher sees it: with any port's row and column, and the tables of ports and
// links. It is out, slow and lossy when the cluster's SA is, and has its costs, but a queue of its own.
#pragma once

#include <string>

#include "tests/sim/cluster/cluster.h"

namespace acmd::sim {

class SurveyLink final : public SaLink {
 public:
  // Ports hang on leaf switches in the order of their indexes. A bottleneck that all ports of a leaf share is
  // its link to the spine. Any other is the port's own link.
  static constexpr size_t kPortsOfLeaf = 16;

  SurveyLink(Cluster& cluster, const Port& port) : cluster_(cluster), port_(port) {}

  void send(const PortInfo& believed, Bytes message, Duration timeout) override;
  bool accept_reports() override { return false; }
  // The subnet's QoS rules, as OpenSM's file.
  std::string policy_text() const;

  Receiver receiver;
  // Changes each path before it is given, in a way that no table and no count of the SM's shows.
  std::function<void(PathRecord&)> tamper;
  bool refuses_topology = false;
  size_t rows = 0;
  size_t columns = 0;
  size_t topologies = 0;
  Duration busy_time{};

 private:
  struct Table {
    MutableBytes add() {
      bytes.resize(bytes.size() + stride);
      return std::span{bytes}.last(stride);
    }

    size_t stride = 0;
    std::vector<uint8_t> bytes;
  };

  std::optional<Table> answer(const SaMessage& request);
  Table paths(const PathQuery& query);
  Table port_records() const;
  Table link_records() const;
  uint8_t trunk_of(size_t leaf) const;
  uint32_t activity();

  Cluster& cluster_;
  const Port& port_;
  std::string fabric_seen_;
  uint32_t activity_ = 0;
};

}  // namespace acmd::sim
