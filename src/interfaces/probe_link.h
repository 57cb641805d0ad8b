// The wire by which a port asks a destination whether it is there.
#pragma once

#include <cstdint>
#include <functional>

#include "base/time.h"
#include "ib/ids.h"

namespace acmd {

// A probe is a Get of a vendor class that nobody serves, sent to queue pair 1 with a GRH that names the GID.
// Linux refuses such a Get by itself (generate_unmatched_resp() in its core/mad.c), and can address that
// refusal only from a GID that the port has. So a reply shows that this port is at this LID, in this
// partition.
struct ProbeRequest {
  uint32_t transaction = 0;
  Gid gid;
  Lid lid;
  uint8_t sl = 0;
  uint16_t pkey_index = 0;
};

class ProbeLink {
 public:
  // Gets each reply, whatever its status, with the LID that sent it. It is never called from within send(),
  // and does not destroy the link. Silence brings no call.
  using Receiver = std::function<void(uint32_t transaction, Lid sender)>;

  virtual ~ProbeLink() = default;

  // Sends once. A reply is let through for `timeout`. A failure to send counts as silence.
  virtual void send(const ProbeRequest& probe, Duration timeout) = 0;
};

}  // namespace acmd
