// What the SA has of one port's membership in one group, as far as the daemon knows.
#pragma once

#include <bit>
#include <optional>

#include "ib/member.h"

namespace acmd {

// A group exists while some port has one of these.
inline constexpr JoinState kKeepingBits = kFullMember | kSendOnlyFullMember;
// What makes a group the same group. An SA may give it another MLID and lifetime.
inline constexpr uint64_t kSameGroup =
    member_mask::kCreate | member_mask::kMtu | member_mask::kRate | member_mask::kHopLimit;

inline size_t first_bit(JoinState state) { return static_cast<size_t>(std::countr_zero(state.bits)); }

struct SaMembership {
  JoinState possible() const { return held | doubtful; }
  void doubt(JoinState bits) {
    doubtful |= bits;
    held = held.without(bits);
  }
  void doubt_all() { doubt(held); }
  // A join that may have reached the SA.
  void suspect(JoinState bits) { doubtful |= bits.without(held); }
  // The answer to a join shows all of the port's bits. Those that others have joined are not ours to leave.
  void confirm(const MemberRecord& answer, JoinState joined) {
    record = answer;
    doubt_all();
    held = (doubtful & answer.join_state) | joined;
    doubtful = doubtful.without(held);
  }

  std::optional<MemberRecord> record;  // The last that any SA gave.
  JoinState held;                      // The SA has these bits.
  JoinState doubtful;                  // It may have these too.
};

}  // namespace acmd
