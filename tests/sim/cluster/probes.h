// Probes on the simulated fabric, answered as Linux does.
#pragma once

#include <memory>

#include "tests/sim/cluster/subnet.h"

namespace acmd::sim {

std::unique_ptr<ProbeLink> open_probe_link(Subnet& subnet, Port& port, ProbeLink::Receiver receiver);

}  // namespace acmd::sim
