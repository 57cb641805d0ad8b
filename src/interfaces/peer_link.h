// The wire between an endpoint and its peers.
#pragma once

#include <cstdint>
#include <functional>

#include "base/bytes.h"
#include "base/result.h"
#include "ib/ids.h"
#include "ib/units.h"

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
  bool multicast = true;  // Else it was sent to us alone.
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
  virtual void attach(Gid mgid, Lid mlid) = 0;
  virtual void detach(Gid mgid, Lid mlid) = 0;

  // An adapter opens the link and attaches it in the background, and messages wait for that.
  virtual bool settled() const { return true; }
  // `listener` hears whenever it is done, and may destroy the link, which is of no use after a failure.
  virtual void when_settled(const std::function<void(const Result<>&)>& /*listener*/) {}
};

}  // namespace acmd
