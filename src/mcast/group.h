// One group on one port: who holds which bits, and the one SA transaction that brings the SA in line.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <optional>

#include "base/fair_queue.h"
#include "base/scheduler.h"
#include "mcast/member.h"
#include "sa/client.h"

namespace acmd {

class Group;

// A member's place in a group. It lasts while the member holds a bit there, or waits for an answer.
struct GroupSeat {
  Group* group = nullptr;
  Member* member = nullptr;
  Gid port_gid;
  JoinState bits;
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
  // The same, and leaves at once.
  void close();

 private:
  // Each user has two lanes at the SA, so that one member's flood does not delay that user's other members.
  // The quick one is for a join whose member waits for nothing else.
  enum class Lane : uint8_t { quick, bulk };

  struct Transaction {
    enum class Kind : uint8_t { join, rejoin, leave };

    Kind kind = Kind::join;
    JoinState bits;
    GroupSeat* asker = nullptr;  // For a join, while its member lives.
    bool overtaken = false;      // The SM or the group has changed since, so the answer settles nothing.
    Ticket ticket;
  };

  // The members' side, in group.cpp.
  JoinState wanted() const;
  MemberRecord record_for(Gid port_gid, JoinState bits) const;
  void set_bits(GroupSeat& seat, JoinState bits);
  std::optional<SaStatus> local_answer(const GroupSeat& seat, const MemberRequest& request) const;
  void answer(GroupSeat& seat, const MemberRequest& request, SaStatus status);
  void answer_first(GroupSeat& seat, SaStatus status);
  void serve(GroupSeat& seat, bool may_wait);
  void serve_all(bool may_wait);
  void end_turn(GroupSeat& seat);
  void remove(GroupSeat& seat);
  void report_loss();

  // The SA's side, in group_sa.cpp.
  void advance();
  void send(Transaction::Kind kind, Lane lane, MemberRecord record, uint64_t mask);
  void send_join(GroupSeat& seat);
  void send_rejoin();
  void send_leave(JoinState surplus);
  void on_reply(const SaReply& reply);
  void on_joined(const Transaction& done, const MemberRecord& record);
  void on_refused(const Transaction& done, SaStatus status);
  void on_left(const Transaction& done, bool accepted);
  bool take_name(Gid mgid, JoinState bits);
  void adopt(const MemberRecord& record, JoinState bits);
  void doubt(JoinState bits);
  void overtake();
  void back_off();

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
  std::optional<Transaction> transaction_;
  Requester requester_;
  Timer pause_;  // While it runs, no leave or rejoin is sent unless a member is waiting.
  Backoff backoff_;
  bool backing_off_ = false;
  TimePoint grace_until_;
};

}  // namespace acmd
