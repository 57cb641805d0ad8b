// One group on one port. It compares what the members hold with what the SA has, and starts the one
// transaction that brings the two closer.
#pragma once

#include <memory>

#include "mcast/journal.h"
#include "mcast/transaction.h"

namespace acmd {

// A group erases itself once it has no member and the SA holds nothing of it. That can happen in submit(),
// vacate(), suspend() and close().
class Group {
 public:
  Group(Memberships& port, Gid mgid);

  Gid mgid() const { return mgid_; }
  const Memberships& port() const { return port_; }
  GroupView view() const;

  // A request must follow at once.
  GroupSeat& seat(Member& member, Gid port_gid) { return seats_.add(member, port_gid); }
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
  bool restoring() const { return restored_ && seats_.wanted(); }

 private:
  using Kind = GroupTransaction::Kind;

  enum class Name : uint8_t {
    given,     // By a member.
    chosen,    // By the SA, for a join with MGID zero.
    in_doubt,  // By an earlier SM. The present one may have given it to another group.
  };
  enum class Pause : uint8_t {
    ordinary,
    backing_off,          // It ends early when the SA answers again.
    own_join_unanswered,  // The daemon will repeat that join, so it is not undone yet.
  };

  JoinState surplus() const;
  void advance();
  void watch();
  void check();
  void write_down() const;

  GroupTransaction& begin(Kind kind, JoinState bits);
  void send_join();
  void send_rejoin();
  void send_leave(JoinState surplus);

  void finish(const GroupTransaction::Answer& answer);
  void on_silence(Kind kind);
  void on_joined(const GroupTransaction& done, const MemberRecord& record);
  void on_refused(const GroupTransaction& done, const Ruling& ruling);
  void on_left(const GroupTransaction& done, bool accepted);
  bool take_name(Gid mgid, JoinState bits);
  bool adopt(const MemberRecord& record, JoinState bits);
  void lose(std::string_view why);
  void set_name_in_doubt(bool in_doubt);
  void overtake();
  void back_off();

  Memberships& port_;
  Gid mgid_;
  Name name_ = Name::given;
  SaMembership sa_;
  Seats seats_;
  Requester requester_;  // Of the last join. Rejoins and leaves wait in that user's queue.

  JoinState spared_;
  JoinState inherited_;
  bool restored_ = false;  // From the journal, and not joined since.

  Timer pause_;  // While it runs, no leave or rejoin is sent unless a member is waiting.
  Pause pause_reason_ = Pause::ordinary;
  Backoff backoff_{1s, 1min};
  TimePoint grace_until_;   // Until then, a refused rejoin of non-members is no loss.
  bool check_due_ = false;  // A rejoin is to be sent even though nothing is known to be missing.
  Timer check_;
  Timer watch_;

  KernelJoins kernel_;
  std::unique_ptr<GroupTransaction> transaction_;
};

}  // namespace acmd
