// Which endpoints there should be, and with which addresses: a function of the files, ports and interfaces.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "interfaces/ip_stack.h"
#include "setup/config.h"
#include "status/views.h"

namespace acmd {

// A port that has been seen. It keeps its place, and with that its default name, when its device has gone.
struct PortSlot {
  PortInfo info;  // As of when it was last active, if it ever was: a port that is down keeps its endpoints.
  bool present = true;
  bool up = true;                     // Active now.
  std::array<TimePoint, 3> losses{};  // When it last stopped being so, the latest first.
};

struct EndpointPlan {
  struct Planned {
    EndpointId id;
    std::vector<LocalAddress> addresses;
  };

  std::vector<Planned> endpoints;
  std::vector<IdleAddress> idle;
  std::vector<std::string> remarks;
};

// Every interface that is up has such an address, so it does not show that anybody needs the interface.
bool is_link_local(const Address& address);

EndpointPlan plan_endpoints(const ResolverConfig& config, std::span<const PortSlot> ports,
                            std::span<const InterfaceAddress> interface_addresses);

}  // namespace acmd
