// The SA's side of a group. It compares what the members hold with what the SA has, and sends the one request
// that brings the two closer.
#include <bit>

#include "mcast/group.h"
#include "mcast/memberships.h"
#include "mcast/refusal.h"

namespace acmd {
namespace {

// What makes a group the same group. An SA may give it another MLID and lifetime.
constexpr uint64_t kSameGroup =
    member_mask::kCreate | member_mask::kMtu | member_mask::kRate | member_mask::kHopLimit;

// The daemon repeats an unanswered join of its own before this. Undoing each try would double what all hosts
// send to an SA that is already overloaded.
constexpr Duration kOwnUndoDelay = 90s;

// Of the MGIDs that an SA chooses.
constexpr uint16_t kSaSignature = 0xA01B;
// Left to itself, OpenSM chooses a link-local name, and then does not let a join create a group of that name.
// So the group could not be made again after a failover.
constexpr uint8_t kSiteLocalScope = 5;
// Whoever got such a name must be the first to claim it from a new SM, or cannot tell its group from another.
constexpr Duration kNamersHeadStart = 1s;

}  // namespace

void Group::rejoin(Duration spread) {
  overtake();
  backoff_.reset();
  backing_off_ = false;
  kernel_tries_ = kKernelTries;
  name_in_doubt_ = named_by_sa_;
  const bool named_elsewhere = signature_of(mgid_) == kSaSignature && !named_by_sa_ && wanted();
  const Duration delay = named_elsewhere ? spread + kNamersHeadStart : Duration{};
  grace_until_ = port_.scheduler_.now() + delay + spread + kCreatorGrace;
  // An undoing that went just before the next try could reach the SA after it.
  pause_.start(own_join_unanswered_ && !wanted() ? kOwnUndoDelay : delay + port_.scheduler_.jitter(spread));
}

void Group::suspend() {
  overtake();
  for (Timer* timer : {&pause_, &check_, &watch_}) timer->stop();
  report_interruption();
  advance();
}

void Group::on_sa_recovery(Duration spread) {
  if (backing_off_ && pause_.running()) pause_.start_within(port_.scheduler_.jitter(spread));
}

void Group::advance() {
  if (port_.frozen_) return;
  if (!port_.open() && !waiting_.empty()) serve_all(/*may_wait=*/false);
  write_down();
  port_.check_closed();
  if (transaction_) return;
  if (seats_.empty() && !held_ && !doubtful_) return port_.erase(*this);
  if (!port_.reachable()) return;
  watch();

  const JoinState missing = wanted().without(held_);
  // A newcomer's join must not get to make the members' group anew, to its own taste.
  if (!pause_.running() || (!waiting_.empty() && missing.keeps_group())) {
    if (surplus()) return send_leave(surplus());
    if (missing || (check_due_ && wanted())) return send_rejoin();
  }
  if (!waiting_.empty()) {
    GroupSeat& seat = *waiting_.pop();
    seat.turn.reset();
    send_join(seat);
  }
}

// Only a full member is safe from others' leaves. Non-members go with the group's last full member, and where
// that is a user of this port's kernel, OpenSM drops a send-only full member too.
void Group::watch() {
  const JoinState bits = wanted();
  if (!bits || bits.contains(kFullMember) || (bits.keeps_group() && !shared())) {
    watch_.stop();
  } else if (!watch_.running()) {
    watch_.start(kWatchInterval - port_.scheduler_.jitter(kWatchInterval / 6));
  }
}

void Group::check() {
  check_due_ = static_cast<bool>(wanted());
  advance();
}

void Group::begin(Transaction::Kind kind, QueueClass queue_class, JoinState bits) {
  own_join_unanswered_ = false;
  transaction_ = Transaction{.kind = kind, .queue_class = queue_class, .bits = bits};
  write_down();  // Before the SA can have acted.
}

Group::Transaction& Group::current() {
  return *transaction_;  // NOLINT(bugprone-unchecked-optional-access)
}

void Group::ask(SaMethod method, MemberRecord record, uint64_t mask, Step next) {
  Requester requester = requester_;
  if (current().queue_class == QueueClass::bulk && requester.kind == Requester::Kind::group_member) {
    requester.id = ~requester.id;
  }
  record.port_gid = port_.port().gid;
  SaRequest request{.method = method,
                    .attribute = SaAttribute::member_record,
                    .mask = mask,
                    .record = std::vector<uint8_t>(MemberRecord::kSize),
                    .requester = requester,
                    // Each try would create a group, and one whose name we never hear cannot be left.
                    .optional = !mgid_};
  record.store(request.record);
  current().ticket =
      port_.sa_.send(std::move(request), [this, method, next = std::move(next)](const SaReply& reply) {
        if (!reply.message) return next({.lost_try = reply.lost_try});
        Answer answer{.status = reply.message->header.status, .lost_try = reply.lost_try};
        if (!reply.ok() || method == SaMethod::remove) return next(answer);
        answer.record = MemberRecord::load(reply.message->payload);
        const bool garbled = mgid_ ? answer.record.mgid != mgid_ : !answer.record.mgid.is_multicast();
        next(garbled ? Answer{.lost_try = true} : answer);
      });
}

// The answer has the group's record, but not the port's bits.
void Group::look_up(bool as_member, Step next) {
  ask(SaMethod::get, {.mgid = mgid_}, member_mask::kMgid | (as_member ? member_mask::kPortGid : 0),
      std::move(next));
}

void Group::set(const MemberRecord& record, uint64_t mask) {
  ask(SaMethod::set, record, mask | member_mask::kMembership, [this](const Answer& answer) {
    if (answer.lost_try && mgid_) doubtful_ |= current().bits.without(held_);
    if (answer.status == SaStatus::request_invalid) return explain(answer);
    if (!answer.ok() || kernel_tries_ <= 0) return finish(answer);
    const JoinState ours = current().bits | ((held_ | doubtful_) & answer.record.join_state);
    share(answer.record, ours, [this, answer](KernelJoin) { finish(answer); });
  });
}

void Group::explain(Answer refusal) {
  const GroupSeat* asker = current().asker;
  if (asker == nullptr || requester_ == Requester::daemon()) return finish(refusal);
  const MemberRequest& join = asker->requests.front();
  if (!mgid_) {
    refusal.cause = cause_of_refusal(port_.port(), join, std::nullopt);
    return finish(refusal);
  }
  look_up(/*as_member=*/false, [this, refusal, join](const Answer& found) mutable {
    const GroupSeat* seat = current().asker;
    if (found.ok() && seat != nullptr && !seat->member->account_->may_use(found.record.pkey)) {
      refusal.status = SaStatus::denied;
    } else if (found.ok() || found.status == SaStatus::no_records) {
      refusal.cause =
          cause_of_refusal(port_.port(), join, found.ok() ? std::optional{found.record} : std::nullopt);
    }
    finish(refusal);
  });
}

void Group::send_join(GroupSeat& seat) {
  const MemberRequest& request = seat.requests.front();
  requester_ = seat.member->account_->requester;
  port_.counts_.add(GroupCount::sa_joins);
  begin(Transaction::Kind::join, seat.member->pending_ == 1 ? QueueClass::quick : QueueClass::bulk,
        request.record.join_state);
  current().asker = &seat;
  if (port_.stray_leaves_.find(mgid_, port_.scheduler_.now())) check_.start(port_.sa_.timeout());
  MemberRecord record = request.record;
  uint64_t mask = request.mask & (member_mask::kProxyJoin - 1);
  if (!mgid_ && (mask & member_mask::kScope) == 0) {
    record.scope = kSiteLocalScope;
    mask |= member_mask::kScope;
  }
  set(record, mask);
}

void Group::send_rejoin() {
  port_.counts_.add(GroupCount::sa_rejoins);
  check_due_ = false;
  check_.stop();
  begin(Transaction::Kind::rejoin, QueueClass::bulk, wanted());
  // The old MLID is in the record but not in the mask. OpenSM keeps it where it is free.
  const auto join = [this] {
    set(record_for({}, current().bits).as_join(), kSameGroup | member_mask::kScope);
  };
  name_in_doubt_&& wanted().keeps_group() ? claim_name(join) : join();
}

// A new SM starts its names over. One that exists without this port in it has been given to another group.
void Group::claim_name(const std::function<void()>& next) {
  look_up(/*as_member=*/false, [this, next](const Answer& group) {
    if (!group.status) return finish({});
    if (!group.ok()) return next();
    look_up(/*as_member=*/true, [this, next](const Answer& membership) {
      if (!membership.status) return finish({});
      if (membership.status != SaStatus::no_records) return next();
      finish({.status = SaStatus::request_invalid, .cause = "the SA has given its name to another group"});
    });
  });
}

void Group::send_leave(JoinState surplus) {
  // The SA refuses a whole leave for one bit that it lacks, so doubtful bits go one by one. So do the
  // kernel's.
  const bool with_care = (surplus & shared()) || (surplus.keeps_group() && kernel_serves());
  JoinState bits = surplus & held_;
  if (with_care || !bits) bits = JoinState::bit(first_bit(with_care ? surplus & kKeepingBits : surplus));
  const std::optional<MemberRecord> known = held_.contains(bits) ? record_ : std::nullopt;
  doubt(bits);
  // The group may end with this leave, and OpenSM then drops even a send-only full member.
  if (bits.keeps_group() && !held_.contains(kFullMember)) doubt(held_);
  port_.counts_.add(GroupCount::sa_leaves);
  begin(Transaction::Kind::leave, QueueClass::bulk, bits);

  if (!with_care) return leave_directly();
  if (bits == kFullMember && shared().contains(bits)) return leave_through_kernel();
  if (shared().contains(bits) && record_) {
    // Once OpenSM has dropped this bit with a full member's, the kernel may not know that we joined it again.
    const Ticket outdated = std::move(kernel_joins_[first_bit(bits)]);
    return leave_with_care(*record_);
  }
  if (known) return leave_with_care(*known);
  look_up(/*as_member=*/true, [this](const Answer& found) {
    if (found.ok()) return leave_with_care(found.record);
    if (found.status == SaStatus::no_records) return finish({.status = SaStatus::ok});
    found.status ? leave_directly() : finish({});
  });
}

void Group::leave_directly() {
  ask(SaMethod::remove, {.mgid = mgid_, .join_state = current().bits}, member_mask::kMembership,
      [this](const Answer& answer) { finish(answer); });
}

void Group::finish(const Answer& answer) {
  const Transaction done = std::move(current());
  transaction_.reset();
  if (done.kind == Transaction::Kind::leave && answer.lost_try)
    port_.stray_leaves_.add(mgid_, true, port_.scheduler_.now());
  if (!answer.status) {
    on_silence(done);
  } else if (done.kind == Transaction::Kind::leave) {
    on_left(done, answer.ok());
  } else if (answer.ok()) {
    on_joined(done, answer.record);
  } else {
    on_refused(done, {*answer.status, answer.cause});
  }
  // Behind a silence, each join would wait for all the time-outs before its own.
  serve_all(/*may_wait=*/answer.status.has_value());
  advance();
}

void Group::on_silence(const Transaction& done) {
  if (done.kind == Transaction::Kind::rejoin) check_due_ = true;
  if (done.kind != Transaction::Kind::join) {
    back_off();
  } else if (requester_ == Requester::daemon()) {
    backing_off_ = false;
    own_join_unanswered_ = true;
    pause_.start(kOwnUndoDelay);
  }
}

void Group::on_joined(const Transaction& done, const MemberRecord& record) {
  if (!mgid_ && !take_name(record.mgid, done.bits)) {
    if (done.asker != nullptr) answer_first(*done.asker, {SaStatus::no_resources});
    return;
  }
  const bool moved = adopt(record, done.bits);
  if (done.overtaken) {
    doubt(held_);
    name_in_doubt_ = named_by_sa_;
  } else {
    pause_.stop();
    backoff_.reset();
    grace_until_ = {};
    name_in_doubt_ = false;
    if (held_.contains(wanted())) restored_ = false;
  }
  write_down();
  report_news(moved);
  if (done.asker != nullptr) {
    // A join need not name the P_Key, so only now is it known. Nobody gets the bits, and they are left again.
    answer_first(*done.asker,
                 {done.asker->member->account_->may_use(record.pkey) ? SaStatus::ok : SaStatus::denied});
  }
  if (!port_.reachable()) report_interruption();
  if (done.kind != Transaction::Kind::rejoin) return;
  for (const GroupSeat& seat : seats_) {
    if (seat.bits) seat.member->listener_.on_rejoin();
  }
}

void Group::on_refused(const Transaction& done, const Ruling& ruling) {
  if (done.kind == Transaction::Kind::join) {
    if (done.asker == nullptr) return;
    // Where a fitting join is refused, the non-members' group has probably vanished.
    const MemberRequest& request = done.asker->requests.front();
    if (!held_.keeps_group() && record_ && record_->meets(request.record, request.mask)) doubt(held_);
    return answer_first(*done.asker, ruling);
  }
  if (done.overtaken || !wanted()) return;
  doubt(held_);
  if (!wanted().keeps_group() && port_.scheduler_.now() < grace_until_) return back_off();
  lose(ruling.cause.empty() ? "the SA answered the rejoin with " + describe(ruling.status) : ruling.cause);
}

void Group::lose(std::string_view why) {
  port_.counts_.add(GroupCount::losses);
  port_.log_.warning({Topic::fabric, Requester::daemon()}, "{}: lost multicast group {}: {}", port_.port().id,
                     mgid_, why);
  named_by_sa_ = name_in_doubt_ = false;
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
    owner->write_down();
    owner->pause_.start({});
    return false;
  }
  port_.refile(*this, mgid);
  for (GroupSeat& seat : seats_) {
    seat.member->forget(mgid_, seat);
    seat.member->seats_.emplace(mgid, &seat);
  }
  mgid_ = mgid;
  named_by_sa_ = true;
  return true;
}

// Returns whether members have a new MLID to hear of.
bool Group::adopt(const MemberRecord& record, JoinState bits) {
  if (record_ && wanted() && !record.meets(record_->as_join(), kSameGroup)) {
    lose("it was made anew with other parameters");
  }
  const bool moved = record_ && wanted() && record_->mlid != record.mlid;
  record_ = record;

  // The answer shows all of the port's bits. Those that others have joined directly are not ours to leave.
  doubt(held_);
  held_ = (doubtful_ & record.join_state) | bits;
  doubtful_ = doubtful_.without(held_);

  if (!moved) return false;
  port_.counts_.add(GroupCount::moves);
  port_.log_.verbose(Topic::fabric, "{}: multicast group {} now has MLID {:#x}", port_.port().id, mgid_,
                     record.mlid.value);
  return true;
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
