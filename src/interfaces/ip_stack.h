// The host's IP networking, as resolution needs it. No callback is called from within these functions, except
// by catch_up().
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/ticket.h"
#include "base/time.h"
#include "ib/address.h"

namespace acmd {

// An IP address on an IPoIB interface.
struct InterfaceAddress {
  bool operator==(const InterfaceAddress&) const = default;

  Address address;
  std::string interface;
  int interface_index = 0;
  Gid gid;  // From the link address. Its prefix can lag behind the port's.
  PKey pkey;
  uint8_t prefix_length = 0;
};

// How the routing tables lead from an interface to an address.
enum class IpReach : uint8_t { unknown, on_link, by_gateway, broadcast };

// An entry of the kernel's neighbour table.
struct Neighbour {
  enum class State : uint8_t {
    absent,  // Or the kernel is still asking.
    failed,  // It has asked in vain.
    learnt,
    fixed,  // By the administrator.
  };

  bool valid() const { return state == State::learnt || state == State::fixed; }

  Address address;
  int interface_index = 0;
  State state = State::absent;
  Gid gid;
  TimePoint confirmed;  // When the kernel last had a sign that it is right, or gave up.
};

class IpStack {
 public:
  // Whom an ARP request or a neighbour solicitation goes to.
  enum class Solicit : uint8_t { owner, everyone };
  // Gets each entry of an IPoIB interface that changes, or null where changes were missed.
  using NeighbourListener = std::function<void(const Neighbour*)>;

  virtual ~IpStack() = default;

  // The source address that the routing table gives, or null. It lasts until the next call. Asked again, this
  // makes no system call and allocates nothing, since cache hits come this way. The others all ask the
  // kernel.
  virtual const Address* source_for(const Address& destination) = 0;
  virtual IpReach reach(const Address& destination, const Address& source, int interface_index) = 0;

  virtual Neighbour neighbour(const Address& destination, int interface_index) = 0;
  virtual Ticket follow_neighbours(NeighbourListener listener) = 0;
  // Has the kernel ask now; the outcome is a change of the entry. Asking everyone gives up a learnt entry,
  // and only such a one has an owner to ask. A fixed one is left alone. Returns whether the kernel asks.
  virtual bool solicit(const Address& destination, int interface_index, Solicit whom) = 0;

  // Whether addresses or routes have changed since they were last told of.
  virtual bool behind() = 0;
  // Tells of them now.
  virtual void catch_up() = 0;
};

}  // namespace acmd
