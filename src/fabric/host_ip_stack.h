// The host's IPoIB addresses, routes and neighbours, through rtnetlink.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/log.h"
#include "base/result.h"
#include "interfaces/ip_stack.h"
#include "interfaces/ipoib_link.h"
#include "io/event_loop.h"

namespace acmd {

// The addresses of all IPoIB interfaces as they are now.
Result<std::vector<InterfaceAddress>> list_interface_addresses();

class HostIpStack final : public IpStack {
 public:
  // Gets all the addresses of IPoIB interfaces, each time that they change.
  using Listener = std::function<void(std::vector<InterfaceAddress>)>;
  // The same, and also when only an interface has changed.
  using LinkListener = std::function<void(std::vector<IpoibLink>, std::vector<InterfaceAddress>)>;

  HostIpStack(EventLoop& loop, Log& log);
  ~HostIpStack() override;

  // Calls the listener before it returns, and later from the loop. Fails where rtnetlink cannot be opened.
  Result<> start(Listener listener);
  // Call it before start().
  void follow_links(LinkListener listener);

  const Address* source_for(const Address& destination) override;
  IpReach reach(const Address& destination, const Address& source, int interface_index) override;
  Neighbour neighbour(const Address& destination, int interface_index) override;
  Ticket follow_neighbours(NeighbourListener listener) override;
  bool solicit(const Address& destination, int interface_index, Solicit whom) override;
  bool behind() override;
  void catch_up() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace acmd
