// Questions to the kernel's IP stack. It answers each at once, so none of these calls waits for the network.
#pragma once

#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <functional>
#include <optional>
#include <vector>

#include "base/result.h"
#include "fabric/owned.h"
#include "interfaces/ip_stack.h"
#include "interfaces/ipoib_link.h"

struct rtnl_link;

namespace acmd {

using RouteSocket = Owned<nl_sock, nl_socket_free>;
Result<RouteSocket> open_route_socket();

bool is_ipoib(rtnl_link* link);

struct IpoibInterfaces {
  bool operator==(const IpoibInterfaces&) const = default;

  std::vector<int> indexes;  // Also of those that are down or have no address.
  std::vector<IpoibLink> links;
  std::vector<InterfaceAddress> addresses;
};

Result<IpoibInterfaces> list_ipoib_interfaces();

// Reads what the kernel has sent to a socket's groups, but only so much that other descriptors get their
// turn. Null stands for notices that were lost.
void read_notices(const RouteSocket& socket, const std::function<void(nlmsghdr*)>& visit);

// From a message about an entry, which has no address unless it is of IP.
Neighbour read_neighbour(nlmsghdr* message, TimePoint now);

class Rtnetlink {
 public:
  static Result<Rtnetlink> open();

  // An empty address where there is no route.
  Result<Address> source_for(const Address& destination);
  // These are as in IpStack. A solicitation needs CAP_NET_ADMIN.
  IpReach reach(const Address& destination, const Address& source, int interface_index);
  Neighbour neighbour(const Address& destination, int interface_index, TimePoint now);
  Result<bool> solicit(const Address& destination, int interface_index, IpStack::Solicit whom);

 private:
  using Message = Owned<nl_msg, nlmsg_free>;

  // Gives the kernel's error number, or zero.
  Result<int> ask(Message request, const std::function<void(nlmsghdr*)>& on_answer);
  Result<> change_neighbour(const Address& destination, const ndmsg& header, uint32_t more_flags = 0);

  RouteSocket socket_;
};

}  // namespace acmd
