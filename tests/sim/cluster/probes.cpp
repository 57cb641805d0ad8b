#include "tests/sim/cluster/probes.h"

namespace acmd::sim {
namespace {

class SimulatedProbes final : public ProbeLink {
 public:
  SimulatedProbes(Subnet& subnet, Port& port, Receiver receiver)
      : subnet_(subnet), port_(port), receiver_(std::make_shared<Receiver>(std::move(receiver))) {}

  void send(const ProbeRequest& probe, Duration timeout) override {
    ++port_.probes_sent;
    if (!port_.info.active() || probe.pkey_index >= port_.info.pkeys.size()) return;
    const PathQuery way{.sgid = port_.info.gid,
                        .dgid = probe.gid,
                        .slid = port_.info.lid,
                        .dlid = probe.lid,
                        .pkey = port_.info.pkeys[probe.pkey_index]};
    const auto reply = [&subnet = subnet_, receiver = std::weak_ptr{receiver_}, way, probe,
                        end = subnet_.wire.now() + timeout] {
      if (subnet.wire.now() > end || subnet.end_of(way.sgid, way.slid) == nullptr) return;
      const auto read = [receiver, probe] {
        if (const auto held = receiver.lock()) (*held)(probe.transaction, probe.lid);
      };
      subnet.wire.daemons_hang() ? subnet.wire.on_waking(read) : read();
    };
    subnet_.wire.carry(subnet_.probe_faults, [&subnet = subnet_, way, reply] {
      if (subnet.path(way) && subnet.port_with(way.dgid)->answers_probes)
        subnet.wire.carry(subnet.probe_faults, reply);
    });
  }

 private:
  Subnet& subnet_;
  Port& port_;
  std::shared_ptr<Receiver> receiver_;
};

}  // namespace

std::unique_ptr<ProbeLink> open_probe_link(Subnet& subnet, Port& port, ProbeLink::Receiver receiver) {
  return std::make_unique<SimulatedProbes>(subnet, port, std::move(receiver));
}

}  // namespace acmd::sim
