// What an operator can see of the memberships.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/counters.h"
#include "ib/member.h"

namespace acmd {

// All zero for the daemon itself.
struct MemberIdentity {
  uint32_t pid = 0;
  uint32_t uid = 0;
  uint64_t connection = 0;  // Stands for the member in the journal, and is never used again.
};

// "waiting" has a rejoin or a leave to send, once its pause is over or the port is back.
enum class GroupState : uint8_t { idle, join_sent, leave_sent, waiting };
constexpr auto names(GroupState) {
  return std::to_array<std::string_view>({"idle", "join_sent", "leave_sent", "waiting"});
}

struct MemberView {
  MemberIdentity identity;
  bool daemon = false;
  Gid port_gid;
  JoinState join_state;
  size_t pending = 0;
};

struct GroupView {
  Gid mgid;  // Zero while the SA is choosing one.
  GroupState state = GroupState::idle;
  JoinState join_state;                // What the present SA has confirmed.
  JoinState in_flight;                 // What the request at the SA joins or leaves.
  std::optional<MemberRecord> record;  // The last that any SA gave.
  std::array<size_t, JoinState::kBits> holders{};
  std::vector<MemberView> members;
};

enum class GroupCount : uint8_t { local_answers, sa_joins, sa_rejoins, sa_leaves, moves, losses };
constexpr auto names(GroupCount) {
  return std::to_array<std::string_view>(
      {"local_answers", "sa_joins", "sa_rejoins", "sa_leaves", "moves", "losses"});
}

}  // namespace acmd
