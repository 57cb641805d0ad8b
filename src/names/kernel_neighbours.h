// The kernel's routes and neighbours, on the IPoIB interfaces of one endpoint.
#pragma once

#include <optional>
#include <vector>

#include "interfaces/ip_stack.h"
#include "names/address_cache.h"
#include "peers/announcer.h"
#include "setup/environment.h"

namespace acmd {

// The prefix in an IPoIB link address can be outdated. A neighbour is on our subnet, so it gets ours.
inline AddressFact fact_of(const Neighbour& valid, const PortInfo& port) {
  return {{Gid{port.gid.prefix, valid.gid.guid}}, AddressOrigin::neighbour, valid.confirmed};
}

class KernelNeighbours {
 public:
  struct Route {
    IpReach reach = IpReach::unknown;
    int interface_index = 0;
  };

  // `on_change` gets null where changes were missed, or will be: entries must then be read anew.
  KernelNeighbours(Environment& env, IpStack& stack, const Announcer& own,
                   IpStack::NeighbourListener on_change)
      : env_(env), stack_(stack), own_(own), on_change_(std::move(on_change)) {}

  // Follows the endpoint's addresses, and the options.
  void sync(bool follow_always);
  // Unless `follow_always`, changes are followed from the first read() until this is not called for a while.
  void note_use() { last_use_ = env_.now(); }

  // Nothing where the kernel has neither a valid entry nor a failed one.
  std::optional<Neighbour> read(const Address& address);
  Route route(const Address& address, const Address& source);
  // The interface on which the kernel can be asked for the address, or zero.
  int link_of(const Address& address, const Address& source);
  bool solicit(const Address& address, int interface_index, IpStack::Solicit whom);

 private:
  void follow();
  void on_notice(const Neighbour* neighbour);

  Environment& env_;
  IpStack& stack_;
  const Announcer& own_;
  IpStack::NeighbourListener on_change_;
  std::vector<int> interfaces_;  // None where the neighbour table is not to be used.
  bool follow_always_ = false;
  TimePoint last_use_;
  Ticket following_;
};

}  // namespace acmd
