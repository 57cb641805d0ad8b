// Multicast joins through the kernel, which counts them with those of its other users, and leaves at the SA
// for the last of all.
#pragma once

#include <cstdint>
#include <functional>

#include "base/ticket.h"
#include "ib/member.h"
#include "ib/port.h"

namespace acmd {

enum class KernelJoin : uint8_t {
  held,
  refused,      // The group is not like those that the kernel joins.
  unavailable,  // The kernel cannot join anything there just now.
  broken,       // The SA was silent, or the kernel has forgotten its joins, as it does for a new SM.
};

class KernelGroups {
 public:
  // The MLID comes with `held`. After any other news the ticket holds nothing.
  using Listener = std::function<void(KernelJoin, Lid mlid)>;

  virtual ~KernelGroups() = default;

  // Whether programs can join any group through the kernel on this port.
  virtual bool serves(const PortInfo& port) = 0;
  // Joins `group` with its join state, which is one of the two kinds of full member, until the ticket goes.
  // The ticket is empty where no program can. The listener is never called from within.
  virtual Ticket join(const PortInfo& port, const MemberRecord& group, Listener listener) = 0;
};

}  // namespace acmd
