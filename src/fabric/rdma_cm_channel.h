// The kernel's RDMA connection manager, by the commands of <rdma/rdma_user_cm.h>. None of these reaches an
// adapter's firmware. librdmacm would open the adapter for its first ID there and free a protection domain
// with its last, under one lock for all adapters (ucma_get_device() in its cma.c), so one hung adapter would
// stall them all.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "interfaces/ip_stack.h"
#include "interfaces/kernel_groups.h"

namespace acmd {

// A call that fails leaves the cause in errno.
class RdmaCmChannel {
 public:
  enum class Id : uint32_t {};

  struct Event {
    Id id{};
    KernelJoin news{};
    Lid mlid;
  };

  static std::optional<RdmaCmChannel> open();

  int fd() const { return fd_.get(); }
  // The descriptor stays open, with all its joins. Later calls do nothing.
  void abandon() { fd_.release(); }

  // Its port space is the one that can have this Q_Key. Empty where the address is not on that port.
  std::optional<Id> bind(const InterfaceAddress& from, uint32_t qkey) const;
  // Empty while IPoIB is joining its broadcast group.
  std::optional<uint32_t> qkey(Id id) const;
  bool join(Id id, const MemberRecord& group) const;
  // Leaves its group, and drops its events that have not been read.
  void destroy(Id id) const;
  // Empty where there is none, or it says nothing of a join.
  std::optional<Event> next_event() const;

 private:
  explicit RdmaCmChannel(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace acmd
