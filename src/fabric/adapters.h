// The host's RDMA adapters, through libibverbs and libibumad.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/counters.h"
#include "base/log.h"
#include "base/result.h"
#include "fabric/drops.h"
#include "ib/adapter_fault.h"
#include "ib/port.h"
#include "interfaces/fabric.h"
#include "io/event_loop.h"

namespace acmd {

struct PortSurvey {
  std::vector<PortInfo> ports;  // In the order of the devices, Ethernet ones too.
  std::vector<AdapterFault> faults;
};

// Every port as it is now. One adapter that has crashed or hangs does not hide the others.
Result<PortSurvey> survey_ports();
// The same, but it fails where any adapter cannot be read.
Result<std::vector<PortInfo>> list_ports();

// Follows adapters as they come, change and go. It must outlive its links.
class Adapters final : public Fabric {
 public:
  struct Listener {
    std::function<void(const PortInfo& port, PortEvent event)> update_port;
    // Must destroy all of the device's links.
    std::function<void(std::string_view device)> remove_device;
  };

  Adapters(EventLoop& loop, Log& log);
  ~Adapters() override;

  // Tells of the ports that there are before it returns, unless their adapter hangs, and of all later changes
  // from the loop.
  void start(Listener listener);
  // libibumad's own tracing, to standard error.
  static void set_umad_debug_level(int level);
  const Counters<FabricDrop>& drops() const;
  std::vector<AdapterFault> faults() const;
  // Whether a GID of one of the InfiniBand ports has this GUID, whatever its adapter is called by now.
  bool has_port(Guid guid) const;
  // Whether an SM has opened the port, be it the master or a standby. A busy adapter's last answer counts. It
  // also tells the listener where the port has another SM by now than the known one.
  bool runs_sm(const PortId& port, Lid known_sm);

  Result<std::unique_ptr<SaLink>> open_sa_link(const PortId& port, SaLink::Receiver receiver) override;
  Result<std::unique_ptr<ProbeLink>> open_probe_link(const PortId& port,
                                                     ProbeLink::Receiver receiver) override;
  Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId& port, const PeerLink::Settings& settings,
                                                   PeerLink::Receiver receiver) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace acmd
