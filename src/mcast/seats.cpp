#include "mcast/seats.h"

#include "mcast/group.h"
#include "mcast/memberships.h"
#include "mcast/refusal.h"

namespace acmd {

Seats::~Seats() {
  if (debtor_) --debtor_->memberships;
}

void Seats::describe(GroupView& view) const {
  view.holders = holders_;
  for (const GroupSeat& seat : seats_) {
    view.members.push_back({.identity = seat.member->identity_,
                            .daemon = seat.of_daemon(),
                            .port_gid = seat.port_gid,
                            .join_state = seat.bits,
                            .pending = seat.requests.size()});
  }
}

GroupSeat& Seats::add(Member& member, Gid port_gid) {
  GroupSeat& seat = seats_.emplace_back();
  seat.group = &group_;
  seat.member = &member;
  seat.port_gid = port_gid;
  seat.place = std::prev(seats_.end());
  member.seats_.emplace(group_.mgid(), &seat);
  ++member.account_->memberships;
  if (debtor_) --std::exchange(debtor_, nullptr)->memberships;
  return seat;
}

void Seats::submit(GroupSeat& seat, const MemberRequest& request) {
  Member& member = *seat.member;
  const auto ruling = seat.requests.empty() ? local_answer(seat, request) : std::nullopt;
  if (ruling) {
    port_.counts_.add(GroupCount::local_answers);
    answer(seat, request, *ruling);
  } else if (member.pending_ >= Member::kMaxPending ||
             member.account_->pending >= MemberAccount::kMaxPending) {
    answer(seat, request, {SaStatus::no_resources});
  } else {
    seat.requests.push_back(request);
    ++member.pending_;
    ++member.account_->pending;
  }
  serve(seat, /*may_wait=*/true);
}

void Seats::rename(Gid mgid) {
  for (GroupSeat& seat : seats_) {
    seat.member->forget(group_.mgid(), seat);
    seat.member->seats_.emplace(mgid, &seat);
  }
}

const GroupSeat& Seats::next_asker() {
  asker_ = waiting_.pop();
  asker_->turn.reset();
  return *asker_;
}

void Seats::answer_asker(const Ruling& ruling) {
  if (asker_ != nullptr) answer_first(*std::exchange(asker_, nullptr), ruling);
}

JoinState Seats::wanted() const {
  JoinState bits;
  for (size_t i = 0; i < JoinState::kBits; ++i) {
    if (holders_[i] != 0) bits |= JoinState::bit(i);
  }
  return bits;
}

MemberRecord Seats::record_for(Gid port_gid, JoinState bits) const {
  MemberRecord record = sa_.record.value_or(MemberRecord{});
  // A member that left the choice of port to us must learn where to attach its queue pair.
  record.port_gid = port_gid ? port_gid : port_.port().gid;
  record.join_state = bits;
  return record;
}

void Seats::set_bits(GroupSeat& seat, JoinState bits) {
  for (size_t i = 0; i < JoinState::kBits; ++i) {
    if (seat.bits.contains(JoinState::bit(i))) --holders_[i];
    if (bits.contains(JoinState::bit(i))) ++holders_[i];
  }
  const uint64_t connection = seat.member->identity_.connection;
  if (std::exchange(seat.bits, bits) != bits && connection != 0)
    port_.write_down(connection,
                     {.record = {.mgid = group_.mgid(), .port_gid = seat.port_gid, .join_state = bits}});
  if (!bits) seat.interrupted = false;
}

std::optional<Ruling> Seats::local_answer(const GroupSeat& seat, const MemberRequest& request) const {
  const JoinState bits = request.record.join_state;
  if (request.kind == MemberRequest::Kind::leave) {
    return Ruling{seat.bits.contains(bits) ? SaStatus::ok : SaStatus::request_invalid};
  }
  // Unless this port is a full member, the group may have ended or been made anew without our hearing of it.
  if (!sa_.record || !sa_.held.keeps_group()) return std::nullopt;
  const bool allowed = seat.account().may_use(sa_.record->pkey);
  if (allowed && !sa_.held.contains(bits)) return std::nullopt;
  if (allowed && sa_.record->meets(request.record, request.mask)) return Ruling{};
  // A group that is about to be left is no ground for a refusal.
  if (!wanted().keeps_group()) return std::nullopt;
  return allowed ? Ruling{SaStatus::request_invalid, misfit(*sa_.record, request)} : Ruling{SaStatus::denied};
}

void Seats::answer(GroupSeat& seat, const MemberRequest& request, const Ruling& ruling) {
  MemberListener& listener = seat.member->listener_;
  if (!ruling.ok()) return listener.on_answer(request, ruling, request.record);
  const JoinState bits = request.record.join_state;
  seat.port_gid = request.record.port_gid;
  set_bits(seat, request.kind == MemberRequest::Kind::join ? seat.bits | bits : seat.bits.without(bits));
  listener.on_answer(request, ruling, record_for(seat.port_gid, seat.bits));
}

void Seats::answer_first(GroupSeat& seat, const Ruling& ruling) {
  end_turn(seat);
  answer(seat, seat.requests.front(), ruling);
  seat.requests.pop_front();
  --seat.member->pending_;
  --seat.account().pending;
}

// Answers the seat's requests in order, up to one that needs the SA. A seat with nothing left is removed.
void Seats::serve(GroupSeat& seat, bool may_wait) {
  if (asker_ == &seat) return;
  while (!seat.requests.empty()) {
    const auto ruling = local_answer(seat, seat.requests.front());
    if (!ruling && may_wait) {
      if (!seat.turn) seat.turn = waiting_.push(seat.account().requester, &seat);
      return;
    }
    if (ruling) port_.counts_.add(GroupCount::local_answers);
    answer_first(seat, ruling.value_or(Ruling{SaStatus::busy}));
  }
  if (!seat.bits) remove(seat);
}

void Seats::serve_all(bool may_wait) {
  for (auto it = seats_.begin(); it != seats_.end();) serve(*it++, may_wait);
}

void Seats::end_turn(GroupSeat& seat) {
  if (seat.turn) waiting_.erase(*seat.turn);
  seat.turn.reset();
}

void Seats::remove(GroupSeat& seat) {
  Member& member = *seat.member;
  if (asker_ == &seat) asker_ = nullptr;
  end_turn(seat);
  set_bits(seat, {});
  member.pending_ -= seat.requests.size();
  member.account_->pending -= seat.requests.size();
  member.forget(group_.mgid(), seat);
  if (seats_.size() == 1) {
    debtor_ = member.account_;
  } else {
    --member.account_->memberships;
  }
  seats_.erase(seat.place);
}

void Seats::report_loss(GroupSeat& seat) {
  if (!seat.bits) return;
  set_bits(seat, {});
  seat.member->listener_.on_change(record_for(seat.port_gid, {}));
  if (seat.requests.empty()) remove(seat);
}

void Seats::report_loss() {
  for (auto it = seats_.begin(); it != seats_.end();) report_loss(*it++);
}

void Seats::report_loss_to_daemon() {
  for (auto it = seats_.begin(); it != seats_.end();) {
    if (GroupSeat& seat = *it++; seat.of_daemon()) report_loss(seat);
  }
}

void Seats::report_interruption() {
  const Ruling why{SaStatus::busy, fmt::format("port {} is down", port_.port().id)};
  for (GroupSeat& seat : seats_) {
    if (!seat.bits || std::exchange(seat.interrupted, true)) continue;
    seat.member->listener_.on_interruption(record_for(seat.port_gid, seat.bits), why);
  }
}

void Seats::report_news(bool moved) {
  for (GroupSeat& seat : seats_) {
    if (!seat.bits || !(seat.interrupted ? sa_.held.contains(seat.bits) : moved)) continue;
    seat.interrupted = false;
    seat.member->listener_.on_change(record_for(seat.port_gid, seat.bits));
  }
}

void Seats::report_rejoin() const {
  for (const GroupSeat& seat : seats_) {
    if (seat.bits) seat.member->listener_.on_rejoin();
  }
}

}  // namespace acmd
