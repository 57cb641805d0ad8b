// One group on one port: who holds which bits, and the one SA transaction that brings the SA in line.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "base/fair_queue.h"
#include "base/scheduler.h"
#include "interfaces/kernel_groups.h"
#include "mcast/journal.h"
#include "mcast/member.h"
#include "sa/client.h"

namespace acmd {

class Group;

inline constexpr JoinState kKeepingBits = kFullMember | kSendOnlyFullMember;

inline size_t first_bit(JoinState state) { return static_cast<size_t>(std::countr_zero(state.bits)); }

// A member's place in a group. It lasts while the member holds a bit there, or waits for an answer.
struct GroupSeat {
  Group* group = nullptr;
  Member* member = nullptr;
  Gid port_gid;
  JoinState bits;
  bool interrupted = false;
  std::list<MemberRequest> requests;  // The first is a join that needs the SA.
  std::optional<FairQueue<GroupSeat*>::Place> turn;
  std::list<GroupSeat>::iterator place;
};

// A group erases itself once it has no member and the SA holds nothing of it. That can happen in submit(),
// vacate(), suspend() and close().
class Group {
 public:
  // After an SM change, a non-member's group exists again only once a full member somewhere has rejoined. It
  // waits for that this long past the spread.
  static constexpr Duration kCreatorGrace = 10s;
  // Nothing tells non-members that their group has ended, so they join again at least this often.
  static constexpr Duration kWatchInterval = 24s;

  Group(Memberships& port, Gid mgid);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  Gid mgid() const { return mgid_; }
  const Memberships& port() const { return port_; }
  GroupView view() const;

  // A request must follow at once.
  GroupSeat& seat(Member& member, Gid port_gid);
  void submit(GroupSeat& seat, const MemberRequest& request);
  // The member has gone.
  void vacate(GroupSeat& seat);

  void rejoin(Duration spread);
  void suspend();
  void on_sa_recovery(Duration spread);
  // Fails what waits, and tells every member of its loss.
  void dismiss();
  // Fails what waits, ends the daemon's own membership, and leaves at once what has no member.
  void close();
  // A request is at the SA, or there is something to leave.
  bool at_work() const { return transaction_ || surplus(); }
  void on_kernel_change(Duration spread);

  // What an earlier daemon has written down: first the port's entry, and then each member's.
  void restore(const Journal::Entry& entry, Duration spread);
  void restore_seat(Member& member, const MemberRecord& membership);
  // Bits that are not left for now, since their member may come back.
  void spare(JoinState bits) { spared_ |= bits; }
  void stop_sparing(Duration spread);
  // While an earlier daemon's joins through the kernel last, no leave through the kernel can take effect.
  void begin_inheritance() { inherited_ = restored_ ? kKeepingBits : JoinState{}; }
  void end_inheritance(Duration spread);
  bool restoring() const { return restored_ && wanted(); }

 private:
  // Each user has two queues at the SA, so that one member's flood does not delay that user's other members.
  // The quick one is for a join whose member waits for nothing else.
  enum class QueueClass : uint8_t { quick, bulk };

  static constexpr int kKernelTries = 8;

  // It takes one step after another, each a request to the SA or to the kernel.
  struct Transaction {
    enum class Kind : uint8_t { join, rejoin, leave };

    Kind kind = Kind::join;
    QueueClass queue_class = QueueClass::bulk;
    JoinState bits;
    GroupSeat* asker = nullptr;  // For a join, while its member lives.
    bool overtaken = false;      // The SM or the group has changed since, so the answer settles nothing.
    Ticket ticket;
    JoinState kernel_bit;  // What the kernel is joining.
    KernelGroups::Listener on_kernel_news;
  };

  struct Answer {
    bool ok() const { return status == SaStatus::ok; }

    std::optional<SaStatus> status;  // Empty where the SA was silent.
    MemberRecord record;
    bool lost_try = false;  // The SA may have acted on the request, whatever the status says.
    std::string cause;
  };
  using Step = std::function<void(const Answer&)>;

  // The members' side, in group.cpp.
  JoinState wanted() const;
  MemberRecord record_for(Gid port_gid, JoinState bits) const;
  void set_bits(GroupSeat& seat, JoinState bits);
  std::optional<Ruling> local_answer(const GroupSeat& seat, const MemberRequest& request) const;
  void answer(GroupSeat& seat, const MemberRequest& request, const Ruling& ruling);
  void answer_first(GroupSeat& seat, const Ruling& ruling);
  void serve(GroupSeat& seat, bool may_wait);
  void serve_all(bool may_wait);
  void end_turn(GroupSeat& seat);
  void remove(GroupSeat& seat);
  void report_loss(GroupSeat& seat);
  void report_loss();
  void report_interruption();
  void report_news(bool moved);

  // The SA's side, in group_sa.cpp.
  JoinState surplus() const { return (held_ | doubtful_).without(wanted() | spared_ | inherited_); }
  void advance();
  void watch();
  void check();
  void begin(Transaction::Kind kind, QueueClass queue_class, JoinState bits);
  Transaction& current();
  void ask(SaMethod method, MemberRecord record, uint64_t mask, Step next);
  void look_up(bool as_member, Step next);
  void set(const MemberRecord& record, uint64_t mask);
  void explain(Answer refusal);
  void send_join(GroupSeat& seat);
  void send_rejoin();
  void claim_name(const std::function<void()>& next);
  void send_leave(JoinState surplus);
  void leave_directly();
  void finish(const Answer& answer);
  void on_silence(const Transaction& done);
  void on_joined(const Transaction& done, const MemberRecord& record);
  void on_refused(const Transaction& done, const Ruling& ruling);
  void lose(std::string_view why);
  void on_left(const Transaction& done, bool accepted);
  bool take_name(Gid mgid, JoinState bits);
  bool adopt(const MemberRecord& record, JoinState bits);
  void doubt(JoinState bits);
  void overtake();
  void back_off();

  // The kernel's side, in group_kernel.cpp.
  JoinState shared() const;
  bool kernel_serves() const;
  void share(const MemberRecord& group, JoinState bits, std::function<void(KernelJoin)> next);
  void on_kernel_news(size_t index, KernelJoin news, Lid mlid);
  void retry_sharing(KernelJoin failure);
  void leave_with_care(const MemberRecord& group);
  void leave_through_kernel();

  // In group_journal.cpp.
  bool journaled() const;
  void write_down() const;
  void write_down(const GroupSeat& seat) const;

  Memberships& port_;
  Gid mgid_;
  std::list<GroupSeat> seats_;
  FairQueue<GroupSeat*> waiting_;  // Seats whose first request is not sent yet.
  std::array<size_t, JoinState::kBits> holders_{};
  // The last member's user pays for the group until it is left, so that joining and vanishing has a limit.
  std::shared_ptr<MemberAccount> debtor_;

  std::optional<MemberRecord> record_;
  JoinState held_;      // The SA has these.
  JoinState doubtful_;  // It may have these too.
  JoinState spared_;
  JoinState inherited_;
  bool restored_ = false;  // From the journal, and not joined since.
  bool named_by_sa_ = false;
  bool name_in_doubt_ = false;  // Another SM may have given it to another group.
  std::optional<Transaction> transaction_;
  Requester requester_;
  Timer pause_;  // While it runs, no leave or rejoin is sent unless a member is waiting.
  Backoff backoff_;
  bool backing_off_ = false;
  bool own_join_unanswered_ = false;  // That was the last transaction.
  TimePoint grace_until_;
  bool check_due_ = false;  // A rejoin is to be sent even though nothing is known to be missing.
  Timer check_;
  Timer watch_;

  std::array<Ticket, JoinState::kBits> kernel_joins_;
  int kernel_tries_ = kKernelTries;
  Backoff kernel_backoff_{1s, 1min};
};

}  // namespace acmd
