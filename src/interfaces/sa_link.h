// The wire between one port and the SA.
#pragma once

#include <functional>

#include "base/bytes.h"
#include "base/time.h"
#include "ib/port.h"

namespace acmd {

class SaLink {
 public:
  // Gets each whole answer and Report, and the LID that sent it. It is never called from within send(), and
  // does not destroy the link. A request that times out brings no call.
  using Receiver = std::function<void(Bytes message, Lid sender)>;

  // So many requests can wait for their answers at once: 16 for each of a descriptor's 32 agents
  // (IB_UMAD_MAX_AGENTS), but for the one that takes Reports.
  static constexpr size_t kMostOpen = 496;

  virtual ~SaLink() = default;

  // Sends once, to the SM that `port` names. An answer is let through for `timeout`, which is zero where the
  // message is itself an answer. The link may change the upper half of a request's transaction ID. A failure
  // to send counts as a loss.
  virtual void send(const PortInfo& port, Bytes message, Duration timeout) = 0;
  // Asks for Reports from now on. Only one program on a port can have them.
  virtual bool accept_reports() = 0;
};

}  // namespace acmd
