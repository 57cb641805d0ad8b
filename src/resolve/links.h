// All that resolution needs of the world around it. The daemon provides it from libibverbs, libibumad and
// libnl; a simulation provides its own. No callback is called from within one of these functions.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "base/ticket.h"
#include "ib/address.h"
#include "ib/port.h"
#include "sa/link.h"

namespace acmd {

// Where a datagram goes. It is always sent with a GRH.
struct PeerRoute {
  static constexpr uint32_t kMulticastQueuePair = 0xFFFFFF;

  Gid gid;
  Lid lid;
  uint32_t queue_pair = kMulticastQueuePair;
  uint8_t sl = 0;
  Rate rate;  // The static rate.
  uint8_t tclass = 0;
  uint8_t hop_limit = 0;
  uint32_t flow_label = 0;
};

// Where a datagram came from.
struct PeerSender {
  Gid gid;
  Lid lid;
  uint32_t queue_pair = 0;
};

// One endpoint's UD queue pair. It sends from the port's base LID and first GID of the moment.
class PeerLink {
 public:
  // Gets the payload, without the GRH. Our own multicasts come back too. It does not destroy the link.
  using Receiver = std::function<void(Bytes message, const PeerSender& sender)>;

  struct Settings {
    bool operator==(const Settings&) const = default;

    uint16_t pkey_index = 0;
    unsigned send_depth = 1;
    unsigned recv_depth = 1024;
  };

  // Detaches from what is still attached.
  virtual ~PeerLink() = default;

  // Past send_depth, messages wait in a bounded queue. A failure to send counts as a loss.
  virtual void send(const PeerRoute& route, Bytes message) = 0;
  virtual Result<> attach(Gid mgid, Lid mlid) = 0;
  virtual void detach(Gid mgid, Lid mlid) = 0;
};

// The adapters. All links of a device are destroyed within Resolver::remove_device().
class Fabric {
 public:
  virtual ~Fabric() = default;

  virtual Result<std::unique_ptr<SaLink>> open_sa_link(const PortId& port, SaLink::Receiver receiver) = 0;
  virtual Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId& port,
                                                           const PeerLink::Settings& settings,
                                                           PeerLink::Receiver receiver) = 0;
};

// An IP address on an IPoIB interface.
struct InterfaceAddress {
  bool operator==(const InterfaceAddress&) const = default;

  Address address;
  std::string interface;
  int interface_index = 0;
  Gid gid;  // From the link address. Its prefix can lag behind the port's.
  PKey pkey;
};

// The host's IP networking.
class IpStack {
 public:
  virtual ~IpStack() = default;

  // The source address that the routing table gives. Asked again, it makes no system call and allocates
  // nothing, since cache hits come this way.
  virtual std::optional<Address> source_for(const Address& destination) = 0;
  // The GID in the kernel's neighbour entry, probing where there is no fresh one. Calls back exactly once,
  // with nothing where the address is not on that interface's link or nobody answers.
  virtual Ticket find_neighbour(const Address& destination, int interface_index,
                                std::function<void(std::optional<Gid>)> done) = 0;
};

}  // namespace acmd
