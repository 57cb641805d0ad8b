// The SA's side of a group. It compares what the members hold with what the SA has, and sends the one request
// that brings the two closer.
#include <bit>

#include "mcast/group.h"
#include "mcast/memberships.h"

namespace acmd {
namespace {

// What makes a group the same group. An SA may give it another MLID and lifetime.
constexpr uint64_t kSameGroup =
    member_mask::kCreate | member_mask::kMtu | member_mask::kRate | member_mask::kHopLimit;

// The daemon repeats an unanswered join of its own before this. Undoing each try would double what all hosts
// send to an SA that is already overloaded.
constexpr Duration kOwnUndoDelay = 90s;

}  // namespace

void Group::rejoin(Duration spread) {
  overtake();
  backoff_.reset();
  backing_off_ = false;
  grace_until_ = port_.scheduler_.now() + spread + kCreatorGrace;
  pause_.start(port_.scheduler_.jitter(spread));
}

void Group::suspend() {
  overtake();
  pause_.stop();
  advance();
}

void Group::on_sa_recovery(Duration spread) {
  if (backing_off_ && pause_.running()) pause_.start_within(port_.scheduler_.jitter(spread));
}

void Group::close() {
  const JoinState held = held_;
  dismiss();
  held_ = held;  // So that one request leaves them all.
  doubtful_ = doubtful_.without(held);
  pause_.stop();
  advance();
}

void Group::advance() {
  if (!port_.open() && !waiting_.empty()) serve_all(/*may_wait=*/false);
  if (transaction_) return;
  if (seats_.empty() && !held_ && !doubtful_) return port_.erase(*this);
  if (!port_.reachable()) return;

  const JoinState surplus = (held_ | doubtful_).without(wanted());
  const JoinState missing = wanted().without(held_);
  // A newcomer's join must not get to make the members' group anew, to its own taste.
  if (!pause_.running() || (!waiting_.empty() && missing.keeps_group())) {
    if (surplus) return send_leave(surplus);
    if (missing) return send_rejoin();
  }
  if (!waiting_.empty()) {
    GroupSeat& seat = *waiting_.pop();
    seat.turn.reset();
    send_join(seat);
  }
}

void Group::send(Transaction::Kind kind, Lane lane, MemberRecord record, uint64_t mask) {
  Requester requester = requester_;
  if (lane == Lane::bulk && requester.kind == Requester::Kind::group_member) requester.id = ~requester.id;
  record.port_gid = port_.port().gid;
  SaRequest request{.method = kind == Transaction::Kind::leave ? SaMethod::remove : SaMethod::set,
                    .attribute = SaAttribute::member_record,
                    .mask = mask | member_mask::kMembership,
                    .record = std::vector<uint8_t>(MemberRecord::kSize),
                    .requester = requester,
                    // Each try would create a group, and one whose name we never hear cannot be left.
                    .optional = !mgid_};
  record.store(request.record);
  transaction_ = Transaction{
      .kind = kind,
      .bits = record.join_state,
      .ticket = port_.sa_.send(std::move(request), [this](const SaReply& reply) { on_reply(reply); })};
}

void Group::send_join(GroupSeat& seat) {
  const MemberRequest& request = seat.requests.front();
  requester_ = seat.member->account_->requester;
  port_.counts_.add(GroupCount::sa_joins);
  send(Transaction::Kind::join, seat.member->pending_ == 1 ? Lane::quick : Lane::bulk, request.record,
       request.mask & (member_mask::kProxyJoin - 1));
  transaction_->asker = &seat;  // NOLINT(bugprone-unchecked-optional-access)
}

void Group::send_rejoin() {
  port_.counts_.add(GroupCount::sa_rejoins);
  // The old MLID is in the record but not in the mask. OpenSM keeps it where it is free.
  send(Transaction::Kind::rejoin, Lane::bulk, record_for({}, wanted()).as_join(),
       kSameGroup | member_mask::kScope);
}

void Group::send_leave(JoinState surplus) {
  // The SA refuses a whole leave for one bit that it lacks, so doubtful bits go one by one.
  MemberRecord record;
  record.mgid = mgid_;
  record.join_state = surplus & held_;
  if (!record.join_state)
    record.join_state = JoinState::bit(static_cast<size_t>(std::countr_zero(surplus.bits)));
  doubt(record.join_state);
  // The group may end with this leave, and OpenSM then drops even a send-only full member.
  if (record.join_state.keeps_group() && !held_.contains(kFullMember)) doubt(held_);
  port_.counts_.add(GroupCount::sa_leaves);
  send(Transaction::Kind::leave, Lane::bulk, record, member_mask::kMembership);
}

void Group::on_reply(const SaReply& reply) {
  const Transaction done = std::move(*transaction_);  // NOLINT(bugprone-unchecked-optional-access)
  transaction_.reset();
  const bool leave = done.kind == Transaction::Kind::leave;
  const MemberRecord record = reply.ok() ? MemberRecord::load(reply.message.value().payload) : MemberRecord{};
  const bool garbled = reply.ok() && !leave && (mgid_ ? record.mgid != mgid_ : !record.mgid.is_multicast());
  const bool answered = reply.message && !garbled;
  if (!leave && mgid_ && (reply.lost_try || garbled)) doubtful_ |= done.bits.without(held_);

  if (!answered) {
    if (done.kind != Transaction::Kind::join) {
      back_off();
    } else if (requester_ == Requester::daemon()) {
      backing_off_ = false;
      pause_.start(kOwnUndoDelay);
    }
  } else if (leave) {
    on_left(done, reply.ok());
  } else if (reply.ok()) {
    on_joined(done, record);
  } else {
    on_refused(done, reply.message->header.status);
  }
  if (done.overtaken) doubt(held_);
  // Behind a silence, each join would wait for all the time-outs before its own.
  serve_all(/*may_wait=*/answered);
  advance();
}

void Group::on_joined(const Transaction& done, const MemberRecord& record) {
  if (!mgid_ && !take_name(record.mgid, done.bits)) {
    if (done.asker != nullptr) answer_first(*done.asker, SaStatus::no_resources);
    return;
  }
  adopt(record, done.bits);
  if (!done.overtaken) {
    pause_.stop();
    backoff_.reset();
    grace_until_ = {};
  }
  if (done.asker != nullptr) {
    // A join need not name the P_Key, so only now is it known. Nobody gets the bits, and they are left again.
    answer_first(*done.asker,
                 done.asker->member->account_->may_use(record.pkey) ? SaStatus::ok : SaStatus::denied);
  }
  if (done.kind != Transaction::Kind::rejoin) return;
  for (const GroupSeat& seat : seats_) {
    if (seat.bits) seat.member->listener_.on_rejoin();
  }
}

void Group::on_refused(const Transaction& done, SaStatus status) {
  if (done.kind == Transaction::Kind::join) {
    if (done.asker == nullptr) return;
    // Where a fitting join is refused, the non-members' group has probably vanished.
    const MemberRequest& request = done.asker->requests.front();
    if (!held_.keeps_group() && record_ && record_->meets(request.record, request.mask)) doubt(held_);
    return answer_first(*done.asker, status);
  }
  if (done.overtaken || !wanted()) return;
  if (!wanted().keeps_group() && port_.scheduler_.now() < grace_until_) return back_off();
  port_.counts_.add(GroupCount::losses);
  port_.log_.warning(Topic::fabric, "{}: lost multicast group {}: the SA answered the rejoin with {}",
                     port_.port().id, mgid_, describe(status));
  doubt(held_);
  report_loss();
}

void Group::on_left(const Transaction& done, bool accepted) {
  if (done.overtaken) return;
  if (accepted || std::has_single_bit(done.bits.bits)) doubtful_ = doubtful_.without(done.bits);
  if (!accepted) doubt(held_);  // The SA does not have what we thought.
  backoff_.reset();
}

// Files the group under the MGID that the SA chose. A new SM can choose one that members still hold from the
// old SM. The name stays theirs, and their group puts right what this join did.
bool Group::take_name(Gid mgid, JoinState bits) {
  if (Group* owner = port_.find(mgid)) {
    owner->overtake();
    owner->doubtful_ |= bits;
    owner->pause_.start({});
    return false;
  }
  port_.refile(*this, mgid);
  for (GroupSeat& seat : seats_) {
    seat.member->forget(mgid_, seat);
    seat.member->seats_.emplace(mgid, &seat);
  }
  mgid_ = mgid;
  return true;
}

void Group::adopt(const MemberRecord& record, JoinState bits) {
  const bool replaced = record_ && wanted() && !record.meets(record_->as_join(), kSameGroup);
  if (replaced) {
    port_.counts_.add(GroupCount::losses);
    port_.log_.warning(Topic::fabric, "{}: lost multicast group {}: it was made anew with other parameters",
                       port_.port().id, mgid_);
    report_loss();
  }
  const bool moved = record_ && wanted() && record_->mlid != record.mlid;
  record_ = record;

  // The answer shows all of the port's bits. Those that others have joined directly are not ours to leave.
  doubt(held_);
  held_ = (doubtful_ & record.join_state) | bits;
  doubtful_ = doubtful_.without(held_);

  if (!moved) return;
  port_.counts_.add(GroupCount::moves);
  port_.log_.verbose(Topic::fabric, "{}: multicast group {} now has MLID {:#x}", port_.port().id, mgid_,
                     record.mlid.value);
  for (const GroupSeat& seat : seats_) {
    if (seat.bits) seat.member->listener_.on_change(record_for(seat.port_gid, seat.bits));
  }
}

void Group::doubt(JoinState bits) {
  doubtful_ |= bits;
  held_ = held_.without(bits);
}

void Group::overtake() {
  doubt(held_);
  if (transaction_) transaction_->overtaken = true;
}

void Group::back_off() {
  if (pause_.running()) return;
  backing_off_ = true;
  pause_.start(backoff_.next(port_.scheduler_));
}

}  // namespace acmd
