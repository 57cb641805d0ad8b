// Joins through the kernel's RDMA connection manager, as rdma_join_multicast() does for other programs.
#pragma once

#include <memory>
#include <vector>

#include "base/log.h"
#include "interfaces/ip_stack.h"
#include "interfaces/kernel_groups.h"
#include "io/event_loop.h"

namespace acmd {

// All joins hang on one descriptor, and the kernel leaves when its last copy is closed. So while there are
// any, the destructor leaves it open, for the keeper.
class RdmaCmGroups : public KernelGroups {
 public:
  RdmaCmGroups(EventLoop& loop, Log& log);
  ~RdmaCmGroups() override;

  // The kernel joins only from the address of an IPoIB interface. Returns whether a partition of some port
  // has got its first.
  bool set_addresses(std::vector<InterfaceAddress> addresses);

  bool serves(const PortInfo& port) override;
  Ticket join(const PortInfo& port, const MemberRecord& group, Listener listener) override;

 private:
  struct Channel;
  class Join;

  bool open();
  void read_events();

  EventLoop& loop_;
  Log& log_;
  std::vector<InterfaceAddress> addresses_;
  std::shared_ptr<Channel> channel_;
  EventLoop::Watch watch_;
  TimePoint next_open_;
};

}  // namespace acmd
