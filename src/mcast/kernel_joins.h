// One group's joins through the kernel. Programs that use rdma_join_multicast() share the port's one
// membership at the SA, and the kernel leaves for the last that it knows of (mcast_work_handler() in Linux's
// core/multicast.c). So each full membership is also joined through the kernel, and is left by dropping that
// join.
#pragma once

#include <array>
#include <functional>

#include "base/scheduler.h"
#include "interfaces/kernel_groups.h"
#include "mcast/seats.h"

namespace acmd {

class KernelJoins {
 public:
  using Done = std::function<void(KernelJoin)>;

  // `check` is the group's timer for a rejoin.
  KernelJoins(Memberships& port, const Seats& seats, Timer& check)
      : port_(port), seats_(seats), check_(check) {}

  JoinState held() const;
  // Whether programs could join that group through the kernel.
  bool serves(Gid mgid) const;
  bool given_up() const { return tries_ <= 0; }
  void try_anew() { tries_ = kTries; }

  // Calls `done` once the kernel holds the full memberships among `bits`, or at its first failure. That may
  // be from within this call.
  void join(const MemberRecord& group, JoinState bits, Done done);
  // The kernel leaves that one bit when the ticket goes, unless it has another user.
  Ticket release(JoinState bit) { return std::move(joins_[first_bit(bit)]); }
  // The kernel may have left bits that members hold, so the group is joined again soon.
  void check_soon();

 private:
  static constexpr int kTries = 8;

  void on_news(JoinState bit, KernelJoin news, Lid mlid);

  Memberships& port_;
  const Seats& seats_;
  Timer& check_;
  std::array<Ticket, JoinState::kBits> joins_;
  JoinState joining_;
  KernelGroups::Listener on_joined_;
  int tries_ = kTries;
  Backoff backoff_{1s, 1min};
};

}  // namespace acmd
