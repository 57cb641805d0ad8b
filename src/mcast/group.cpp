#include "mcast/group.h"

#include <bit>

#include "mcast/memberships.h"

namespace acmd {
namespace {

// After an SM change, a non-member's group exists again only once a full member somewhere has rejoined. It
// waits for that this long past the spread.
constexpr Duration kCreatorGrace = 10s;
// Nothing tells non-members that their group has ended, so they join again at least this often.
constexpr Duration kWatchInterval = 24s;
// The daemon repeats an unanswered join of its own before this. Undoing each try would double what all hosts
// send to an SA that is already overloaded.
constexpr Duration kOwnUndoDelay = 90s;
// Of the MGIDs that an SA chooses.
constexpr uint16_t kSaSignature = 0xA01B;
// The port that got such an MGID checks whether a new SM has it without that port. So it must rejoin first.
constexpr Duration kNamersHeadStart = 1s;

}  // namespace

Group::Group(Memberships& port, Gid mgid)
    : port_(port),
      mgid_(mgid),
      seats_(port, *this, sa_),
      pause_(port.scheduler_, [this] { advance(); }),
      check_(port.scheduler_, [this] { check(); }),
      watch_(port.scheduler_, [this] { check(); }),
      kernel_(port, seats_, check_) {}

GroupView Group::view() const {
  GroupView view{.mgid = mgid_, .join_state = sa_.held, .record = sa_.record};
  if (transaction_) {
    view.state = transaction_->kind() == Kind::leave ? GroupState::leave_sent : GroupState::join_sent;
    view.in_flight = transaction_->bits();
  } else if (sa_.doubtful || sa_.held != seats_.wanted()) {
    view.state = GroupState::waiting;
  }
  seats_.describe(view);
  return view;
}

void Group::submit(GroupSeat& seat, const MemberRequest& request) {
  seats_.submit(seat, request);
  advance();
}

void Group::vacate(GroupSeat& seat) {
  seats_.remove(seat);
  advance();
}

void Group::rejoin(Duration spread) {
  overtake();
  backoff_.reset();
  if (pause_reason_ == Pause::backing_off) pause_reason_ = Pause::ordinary;
  kernel_.try_anew();
  set_name_in_doubt(true);
  const bool wanted = static_cast<bool>(seats_.wanted());
  const bool named_elsewhere = signature_of(mgid_) == kSaSignature && name_ == Name::given && wanted;
  const Duration delay = named_elsewhere ? spread + kNamersHeadStart : Duration{};
  grace_until_ = port_.scheduler_.now() + delay + spread + kCreatorGrace;
  // A leave that went just before the daemon's next try could reach the SA after it.
  const bool await_own_join = pause_reason_ == Pause::own_join_unanswered && !wanted;
  pause_.start(await_own_join ? kOwnUndoDelay : delay + port_.scheduler_.jitter(spread));
}

void Group::suspend() {
  overtake();
  for (Timer* timer : {&pause_, &check_, &watch_}) timer->stop();
  seats_.report_interruption();
  advance();
}

void Group::on_sa_recovery(Duration spread) {
  if (pause_reason_ == Pause::backing_off && pause_.running())
    pause_.start_within(port_.scheduler_.jitter(spread));
}

void Group::dismiss() {
  seats_.forget_asker();
  sa_.doubt_all();
  seats_.serve_all(/*may_wait=*/false);
  seats_.report_loss();
}

void Group::close() {
  seats_.forget_asker();
  seats_.report_loss_to_daemon();
  seats_.serve_all(/*may_wait=*/false);
  if (surplus()) pause_.stop();
  advance();
}

void Group::on_kernel_change(Duration spread) {
  const JoinState wanted = seats_.wanted();
  if (!wanted || (wanted & kernel_.held()).contains(kFullMember) || !kernel_.serves(mgid_)) return;
  kernel_.try_anew();
  check_.start_within(port_.scheduler_.jitter(spread));
}

void Group::restore(const Journal::Entry& entry, Duration spread) {
  if (entry.described && !sa_.record) sa_.record = entry.record;
  sa_.suspect(entry.record.join_state);
  name_ = entry.named_by_sa ? Name::chosen : Name::given;
  restored_ = true;
  rejoin(spread);
}

void Group::restore_seat(Member& member, const MemberRecord& membership) {
  if (!sa_.record) return;
  GroupSeat& restored = seats_.add(member, membership.port_gid);
  requester_ = restored.account().requester;
  seats_.set_bits(restored, membership.join_state);
}

void Group::stop_sparing(Duration spread) {
  if (std::exchange(spared_, {})) pause_.start_within(port_.scheduler_.jitter(spread));
}

void Group::end_inheritance(Duration spread) {
  if (!std::exchange(inherited_, {})) return;
  if (surplus()) pause_.start_within(port_.scheduler_.jitter(spread));
  on_kernel_change(spread);  // The kernel now leaves whatever this daemon could not join through it.
}

// The bits that are to be left. Where a group's only full member leaves that bit and keeps the send-only full
// one, OpenSM drops the port but goes on counting it, and never frees the MLID (osm_mgrp_remove_port()). So
// the send-only bit goes along, and is joined again.
JoinState Group::surplus() const {
  const JoinState kept = spared_ | inherited_;
  const JoinState bits = sa_.possible().without(seats_.wanted() | kept);
  if (!bits.contains(kFullMember) || !sa_.possible().contains(kSendOnlyFullMember)) return bits;
  return kept.contains(kSendOnlyFullMember) ? bits.without(kFullMember) : bits | kSendOnlyFullMember;
}

void Group::advance() {
  if (port_.frozen_) return;
  if (!port_.open() && seats_.waiting()) seats_.serve_all(/*may_wait=*/false);
  write_down();
  port_.check_closed();
  if (transaction_) return;
  if (seats_.empty() && !sa_.possible()) return port_.erase(*this);
  if (!port_.reachable()) return;
  watch();

  const JoinState missing = seats_.wanted().without(sa_.held);
  // The members' rejoin goes before a newcomer's join, which could create the group with other parameters.
  if (!pause_.running() || (seats_.waiting() && missing.keeps_group())) {
    if (surplus()) return send_leave(surplus());
    if (missing || (check_due_ && seats_.wanted())) return send_rejoin();
  }
  if (seats_.waiting()) send_join();
}

// Only a full member is safe from others' leaves. Non-members go with the group's last full member, and where
// that is a user of this port's kernel, OpenSM drops a send-only full member too (osm_mgrp_remove_port()).
void Group::watch() {
  const JoinState bits = seats_.wanted();
  if (!bits || bits.contains(kFullMember) || (bits.keeps_group() && !kernel_.held())) {
    watch_.stop();
  } else if (!watch_.running()) {
    watch_.start(kWatchInterval - port_.scheduler_.jitter(kWatchInterval / 6));
  }
}

void Group::check() {
  check_due_ = static_cast<bool>(seats_.wanted());
  advance();
}

void Group::write_down() const {
  MemberRecord record = sa_.record.value_or(MemberRecord{});
  record.mgid = mgid_;
  record.join_state = sa_.possible() | seats_.wanted() | (transaction_ ? transaction_->bits() : JoinState{});
  port_.write_down(
      0, {.record = record, .described = sa_.record.has_value(), .named_by_sa = name_ != Name::given});
}

GroupTransaction& Group::begin(Kind kind, JoinState bits) {
  if (pause_reason_ == Pause::own_join_unanswered) pause_reason_ = Pause::ordinary;
  transaction_ = std::make_unique<GroupTransaction>(
      GroupTransaction::Context{port_, mgid_, requester_, sa_, seats_, kernel_,
                                [this](const GroupTransaction::Answer& answer) { finish(answer); }},
      kind, bits);
  write_down();  // Before the SA can have acted.
  return *transaction_;
}

void Group::send_join() {
  const GroupSeat& asker = seats_.next_asker();
  requester_ = asker.account().requester;
  port_.counts_.add(GroupCount::sa_joins);
  if (port_.stray_leaves_.find(mgid_, port_.scheduler_.now())) check_.start(port_.sa_.timeout());
  begin(Kind::join, asker.requests.front().record.join_state).join(asker);
}

void Group::send_rejoin() {
  port_.counts_.add(GroupCount::sa_rejoins);
  check_due_ = false;
  check_.stop();
  begin(Kind::rejoin, seats_.wanted()).rejoin(name_ == Name::in_doubt && seats_.wanted().keeps_group());
}

void Group::send_leave(JoinState surplus) {
  // The SA refuses a whole leave for one bit that it lacks, so doubtful bits go one by one. So do the
  // kernel's.
  const bool by_kernel = (surplus & kernel_.held()) || (surplus.keeps_group() && kernel_.serves(mgid_));
  JoinState bits = surplus & sa_.held;
  if (surplus.contains(kKeepingBits) && (by_kernel || !bits.contains(kKeepingBits))) {
    bits = kSendOnlyFullMember;  // Never after the full member's: see surplus().
  } else if (by_kernel || !bits) {
    bits = JoinState::bit(first_bit(by_kernel ? surplus & kKeepingBits : surplus));
  }
  const std::optional<MemberRecord> known = sa_.held.contains(bits) ? sa_.record : std::nullopt;
  sa_.doubt(bits);
  // The group may end with this leave, and take the port's other bits with it.
  if (bits.keeps_group() && !sa_.held.contains(kFullMember)) sa_.doubt_all();
  port_.counts_.add(GroupCount::sa_leaves);
  GroupTransaction& leave = begin(Kind::leave, bits);
  by_kernel ? leave.leave_through_kernel(known) : leave.leave_directly();
}

void Group::finish(const GroupTransaction::Answer& answer) {
  const std::unique_ptr<GroupTransaction> done = std::move(transaction_);
  if (done->kind() == Kind::leave && answer.lost_try)
    port_.stray_leaves_.add(mgid_, true, port_.scheduler_.now());
  if (!answer.status) {
    on_silence(done->kind());
  } else if (done->kind() == Kind::leave) {
    on_left(*done, answer.ok());
  } else if (answer.ok()) {
    on_joined(*done, answer.record);
  } else {
    on_refused(*done, {*answer.status, answer.cause});
  }
  // After a silence all queued joins fail, or each would wait for all the time-outs before its own.
  seats_.forget_asker();
  seats_.serve_all(/*may_wait=*/answer.status.has_value());
  advance();
}

void Group::on_silence(Kind kind) {
  if (kind == Kind::rejoin) check_due_ = true;
  if (kind != Kind::join) {
    back_off();
  } else if (requester_ == Requester::daemon()) {
    pause_reason_ = Pause::own_join_unanswered;
    pause_.start(kOwnUndoDelay);
  }
}

void Group::on_joined(const GroupTransaction& done, const MemberRecord& record) {
  if (!mgid_ && !take_name(record.mgid, done.bits())) return seats_.answer_asker({SaStatus::no_resources});
  const bool moved = adopt(record, done.bits());
  set_name_in_doubt(done.overtaken());
  if (done.overtaken()) {
    sa_.doubt_all();
  } else {
    pause_.stop();
    backoff_.reset();
    grace_until_ = {};
    if (sa_.held.contains(seats_.wanted())) restored_ = false;
  }
  write_down();
  seats_.report_news(moved);
  // A join need not name the P_Key, so only now is it known. Bits that are denied are left again.
  if (const GroupSeat* const asker = seats_.asker())
    seats_.answer_asker({asker->account().may_use(record.pkey) ? SaStatus::ok : SaStatus::denied});
  if (!port_.reachable()) seats_.report_interruption();
  if (done.kind() == Kind::rejoin) seats_.report_rejoin();
}

void Group::on_refused(const GroupTransaction& done, const Ruling& ruling) {
  if (const GroupSeat* const asker = seats_.asker()) {
    // Where a fitting join is refused, the non-members' group has probably ended.
    const MemberRequest& request = asker->requests.front();
    if (!sa_.held.keeps_group() && sa_.record && sa_.record->meets(request.record, request.mask))
      sa_.doubt_all();
    return seats_.answer_asker(ruling);
  }
  if (done.kind() == Kind::join || done.overtaken() || !seats_.wanted()) return;
  sa_.doubt_all();
  if (!seats_.wanted().keeps_group() && port_.scheduler_.now() < grace_until_) return back_off();
  lose(ruling.cause.empty() ? "the SA answered the rejoin with " + describe(ruling.status) : ruling.cause);
}

void Group::on_left(const GroupTransaction& done, bool accepted) {
  if (done.overtaken()) return;
  if (accepted || std::has_single_bit(done.bits().bits)) sa_.doubtful = sa_.doubtful.without(done.bits());
  if (!accepted) sa_.doubt_all();  // The SA does not have what we thought.
  backoff_.reset();
}

// Files the group under the MGID that the SA chose. A new SM can choose one that members here still hold from
// the old SM. Then this fails, and their group undoes the join.
bool Group::take_name(Gid mgid, JoinState bits) {
  if (Group* owner = port_.find(mgid)) {
    owner->overtake();
    owner->sa_.suspect(bits);
    owner->write_down();
    owner->pause_.start({});
    return false;
  }
  port_.refile(*this, mgid);
  seats_.rename(mgid);
  mgid_ = mgid;
  name_ = Name::chosen;
  return true;
}

// Returns whether members have a new MLID to hear of.
bool Group::adopt(const MemberRecord& record, JoinState bits) {
  if (sa_.record && seats_.wanted() && !record.meets(sa_.record->as_join(), kSameGroup))
    lose("it was made anew with other parameters");
  const bool moved = sa_.record && seats_.wanted() && sa_.record->mlid != record.mlid;
  sa_.confirm(record, bits);
  if (!moved) return false;
  port_.counts_.add(GroupCount::moves);
  port_.log_.verbose(Topic::fabric, "{}: multicast group {} now has MLID {:#x}", port_.port().id, mgid_,
                     record.mlid.value);
  return true;
}

void Group::lose(std::string_view why) {
  port_.counts_.add(GroupCount::losses);
  port_.log_.warning({Topic::fabric, Requester::daemon()}, "{}: lost multicast group {}: {}", port_.port().id,
                     mgid_, why);
  name_ = Name::given;
  seats_.report_loss();
}

void Group::set_name_in_doubt(bool in_doubt) {
  if (name_ != Name::given) name_ = in_doubt ? Name::in_doubt : Name::chosen;
}

void Group::overtake() {
  sa_.doubt_all();
  if (transaction_) transaction_->overtake();
}

void Group::back_off() {
  if (pause_.running()) return;
  pause_reason_ = Pause::backing_off;
  pause_.start(backoff_.next(port_.scheduler_));
}

}  // namespace acmd
