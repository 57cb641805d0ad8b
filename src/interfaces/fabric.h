// How the logic opens its links. The daemon provides them from libibverbs and libibumad; a simulation
// provides its own. No callback is called from within one of these functions.
#pragma once

#include <memory>

#include "base/result.h"
#include "ib/port.h"
#include "interfaces/peer_link.h"
#include "interfaces/probe_link.h"
#include "interfaces/sa_link.h"

namespace acmd {

// The adapters. All links of a device are destroyed within Resolver::remove_device().
class Fabric {
 public:
  virtual ~Fabric() = default;

  virtual Result<std::unique_ptr<SaLink>> open_sa_link(const PortId& port, SaLink::Receiver receiver) = 0;
  virtual Result<std::unique_ptr<ProbeLink>> open_probe_link(const PortId& port,
                                                             ProbeLink::Receiver receiver) = 0;
  virtual Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId& port,
                                                           const PeerLink::Settings& settings,
                                                           PeerLink::Receiver receiver) = 0;
};

}  // namespace acmd
