// One join, rejoin or leave of a group. It takes one step after another, each a request to the SA or the
// kernel.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ib/mad.h"
#include "mcast/kernel_joins.h"

namespace acmd {

class GroupTransaction {
 public:
  enum class Kind : uint8_t { join, rejoin, leave };

  struct Answer {
    bool ok() const { return status == SaStatus::ok; }

    std::optional<SaStatus> status;  // Empty where the SA was silent.
    MemberRecord record;
    bool lost_try = false;  // The SA may have acted on the request, whatever the status says.
    std::string cause;
  };
  using Step = std::function<void(const Answer&)>;

  struct Context {
    Memberships& port;
    Gid mgid;
    Requester requester;
    SaMembership& sa;
    const Seats& seats;
    KernelJoins& kernel;
    Step done;  // Only called from a timer or an answer. It may destroy the transaction.
  };

  GroupTransaction(Context context, Kind kind, JoinState bits);
  GroupTransaction(const GroupTransaction&) = delete;
  GroupTransaction& operator=(const GroupTransaction&) = delete;
  ~GroupTransaction() = default;

  Kind kind() const { return kind_; }
  JoinState bits() const { return bits_; }
  // The SM or the group has changed since it began, so its answer settles nothing.
  void overtake() { overtaken_ = true; }
  bool overtaken() const { return overtaken_; }

  // One of these starts it.
  void join(const GroupSeat& asker);
  void rejoin(bool name_in_doubt);
  void leave_directly();
  // `known` is the group's record, where the SA is sure to have the bit.
  void leave_through_kernel(const std::optional<MemberRecord>& known);

 private:
  void ask(SaMethod method, MemberRecord record, uint64_t mask, Step next);
  void look_up(bool as_member, Step next);
  void set(const MemberRecord& record, uint64_t mask);
  void explain(Answer refusal);
  void join_kernel_to_leave(const MemberRecord& group);
  void drop_kernel_join();

  Context context_;
  Kind kind_;
  JoinState bits_;
  bool overtaken_ = false;
  // Each user has two queues at the SA, so that one member's flood does not delay that user's other members.
  // The quick one is for a join whose member waits for nothing else.
  bool quick_ = false;
  Ticket request_;
  Timer after_kernel_;
};

}  // namespace acmd
