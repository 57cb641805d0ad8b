// The members of one group on one port: who holds which bits, and whose requests wait. It gives the answers
// that need no SA.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <optional>

#include "base/fair_queue.h"
#include "mcast/member.h"
#include "mcast/sa_membership.h"

namespace acmd {

class Group;

// A member's place in a group. It lasts while the member holds a bit there, or waits for an answer.
struct GroupSeat {
  MemberAccount& account() const { return *member->account_; }
  bool of_daemon() const { return account().requester == Requester::daemon(); }
  bool has_one_request_open() const { return member->pending_ == 1; }

  Group* group = nullptr;
  Member* member = nullptr;
  Gid port_gid;
  JoinState bits;
  bool interrupted = false;
  std::list<MemberRequest> requests;  // The first is a join that needs the SA.
  std::optional<FairQueue<GroupSeat*>::Place> turn;
  std::list<GroupSeat>::iterator place;
};

class Seats {
 public:
  Seats(Memberships& port, Group& group, const SaMembership& sa) : port_(port), group_(group), sa_(sa) {}
  Seats(const Seats&) = delete;
  Seats& operator=(const Seats&) = delete;
  ~Seats();

  bool empty() const { return seats_.empty(); }
  // The bits that some member holds.
  JoinState wanted() const;
  void describe(GroupView& view) const;

  GroupSeat& add(Member& member, Gid port_gid);
  void remove(GroupSeat& seat);
  void set_bits(GroupSeat& seat, JoinState bits);
  // The group is about to get the MGID that the SA has chosen.
  void rename(Gid mgid);

  // Answers the request, or queues it.
  void submit(GroupSeat& seat, const MemberRequest& request);
  // Answers what needs no SA. Unless they `may_wait`, the other requests get "busy".
  void serve_all(bool may_wait);
  bool waiting() const { return !waiting_.empty(); }
  // The next seat in turn becomes the asker: its first request goes to the SA.
  const GroupSeat& next_asker();
  // Null where there is none, or its member has gone.
  const GroupSeat* asker() const { return asker_; }
  void answer_asker(const Ruling& ruling);
  void forget_asker() { asker_ = nullptr; }

  void report_loss();
  void report_loss_to_daemon();
  void report_interruption();
  // Tells interrupted members whose bits are back, and the others only if the MLID has `moved`.
  void report_news(bool moved);
  void report_rejoin() const;

 private:
  MemberRecord record_for(Gid port_gid, JoinState bits) const;
  std::optional<Ruling> local_answer(const GroupSeat& seat, const MemberRequest& request) const;
  void answer(GroupSeat& seat, const MemberRequest& request, const Ruling& ruling);
  void answer_first(GroupSeat& seat, const Ruling& ruling);
  void serve(GroupSeat& seat, bool may_wait);
  void end_turn(GroupSeat& seat);
  void report_loss(GroupSeat& seat);

  Memberships& port_;
  Group& group_;
  const SaMembership& sa_;
  std::list<GroupSeat> seats_;
  FairQueue<GroupSeat*> waiting_;  // Seats whose first request is not sent yet.
  GroupSeat* asker_ = nullptr;
  std::array<size_t, JoinState::kBits> holders_{};
  // The group counts against its last member's limit until it is left, so that joining and exiting in a loop
  // cannot pile up leaves.
  std::shared_ptr<MemberAccount> debtor_;
};

}  // namespace acmd
