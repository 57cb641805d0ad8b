#include "mcast/kernel_joins.h"

#include "mcast/memberships.h"

namespace acmd {

JoinState KernelJoins::held() const {
  JoinState bits;
  for (size_t i = 0; i < JoinState::kBits; ++i) {
    if (joins_[i]) bits |= JoinState::bit(i);
  }
  return bits;
}

bool KernelJoins::serves(Gid mgid) const {
  return port_.kernel_ != nullptr && !is_resolution_group(mgid) && port_.kernel_->serves(port_.port());
}

// The kernel sends its leaves in the background, and the rejoin must not overtake them.
void KernelJoins::check_soon() { check_.start_within(2s); }

void KernelJoins::join(const MemberRecord& group, JoinState bits, Done done) {
  const JoinState lacking = (bits & kKeepingBits).without(held());
  if (!lacking) return done(KernelJoin::held);
  if (!serves(group.mgid)) return done(KernelJoin::refused);

  MemberRecord request = group;
  const JoinState bit = request.join_state = JoinState::bit(first_bit(lacking));
  Ticket& ticket = joins_[first_bit(bit)];
  ticket = port_.kernel_->join(port_.port(), request,
                               [this, bit](KernelJoin news, Lid mlid) { on_news(bit, news, mlid); });
  if (!ticket) return done(KernelJoin::refused);
  joining_ = bit;
  on_joined_ = [this, group, bits, done = std::move(done)](KernelJoin news, Lid mlid) {
    if (news != KernelJoin::held) return done(news);
    try_anew();
    backoff_.reset();
    // The kernel leaves every bit in the SA's answer that none of its own users holds.
    if ((seats_.wanted() | bits).without(kKeepingBits)) check_soon();
    if (mlid != group.mlid) check_.start_within({});
    join(group, bits, done);
  };
}

void KernelJoins::on_news(JoinState bit, KernelJoin news, Lid mlid) {
  if (news != KernelJoin::held) {
    // After a change of SM, the kernel can join nothing until IPoIB is back in its broadcast group, and may
    // meanwhile ask for the wrong SL. So even a refusal gets a second try.
    joins_[first_bit(bit)].reset();
    tries_ -= news == KernelJoin::refused ? kTries / 2 : 1;
    check_.start_within(backoff_.next(port_.scheduler_));
  }
  if (joining_ != bit) return;
  joining_ = {};
  std::exchange(on_joined_, nullptr)(news, mlid);
}

}  // namespace acmd
