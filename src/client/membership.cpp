#include "client/membership.h"

#include <sys/socket.h>

#include <array>

namespace acmd::client {
namespace {

Problem problem_of_refusal(SaStatus status) {
  const auto refusal = [status](acmd_status ours, std::string_view why) {
    return Problem{ours, fmt::format("{}: {}", why, describe(status)), static_cast<uint16_t>(status)};
  };
  switch (status) {
    case SaStatus::busy: return refusal(ACMD_NO_ANSWER, "no port is active, or the SA is silent");
    case SaStatus::denied: return refusal(ACMD_DENIED, "this user may not join this group");
    case SaStatus::no_resources:
      return refusal(ACMD_OVER_LIMIT, "the daemon or the SA has no room for the join");
    case SaStatus::request_invalid:
      return refusal(ACMD_REFUSED, "the group or the port does not fit the request");
    case SaStatus::insufficient_components:
      return refusal(ACMD_REFUSED, "there is no such group, and the request says too little to create it");
    default: return refusal(ACMD_REFUSED, "the join was refused");
  }
}

// Asks for this very group, and brings it back where it has vanished with its last member.
Join rejoin_of(const MemberRecord& group) {
  return {group.as_join(), member_mask::kCreate | member_mask::kMtu | member_mask::kRate |
                               member_mask::kHopLimit | member_mask::kScope};
}

std::vector<uint8_t> encode_join(const Join& join) {
  std::array<uint8_t, MemberRecord::kSize> payload{};
  join.record.store(payload);
  return SaMessage::encode(
      {.method = SaMethod::set, .transaction = 1, .attribute = SaAttribute::member_record, .mask = join.mask},
      payload);
}

}  // namespace

Membership::Membership(Poller& poller, Service& service, const Join& join, Listener listener)
    : poller_(poller),
      join_(join),
      listener_(std::move(listener)),
      dialer_(poller.scheduler(), service, [this](OrProblem<Fd> fd) { connected(std::move(fd)); }),
      deadline_(poller.scheduler(), [this] { end(last_refusal_.value_or(dialer_.time_is_up())); }),
      pause_(poller.scheduler(), [this] { dialer_.dial(); }) {}

void Membership::start(Timeout timeout) {
  if (timeout) deadline_.start(*timeout);
  dialer_.dial();
}

void Membership::connected(OrProblem<Fd> fd) {
  if (!fd) return end(fd.error());
  const auto packet = encode_join(join_);
  if (send(fd->get(), packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
    return dialer_.dial_later();
  socket_.emplace(poller_, std::move(*fd), [this] { read(); });
}

void Membership::read() {
  if (!socket_) return;
  std::array<uint8_t, SaMessage::kMadSize> packet{};
  const ssize_t size = recv(socket_->get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_TRUNC);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) return try_again({ACMD_NO_DAEMON, "the daemon has closed the connection"});

  const auto message = size == std::ssize(packet) ? SaMessage::parse(packet) : std::nullopt;
  const SaMethod expected = state_ == State::held ? SaMethod::report : response_to(SaMethod::set);
  if (!message || message->header.method != expected) return end({ACMD_BAD_REPLY});
  if (state_ != State::held) return take_answer(*message);
  take_report(MemberRecord::load(message->payload));
}

void Membership::take_answer(const SaMessage& answer) {
  const SaStatus status = answer.header.status;
  if (status == SaStatus::ok) return hold(MemberRecord::load(answer.payload));
  const bool group_may_return = state_ == State::rejoining && !join_.record.join_state.keeps_group();
  // Without an MGID, each try whose answer was lost would leave a group at the SA that nobody can name.
  const bool again = status == SaStatus::busy ? static_cast<bool>(join_.record.mgid)
                                              : group_may_return && ++refusals_ < kNonMemberTries;
  if (!again) return end(problem_of_refusal(status));
  last_refusal_ = problem_of_refusal(status);
  socket_.reset();
  pause_.start(pauses_.next(poller_.scheduler()));
}

// A daemon that stops reports a loss too, so only a refused rejoin makes one final.
void Membership::take_report(const MemberRecord& record) {
  if (record.join_state) return hold(record);
  try_again({ACMD_REFUSED, "the daemon no longer holds the group"});
}

void Membership::hold(const MemberRecord& record) {
  const acmd_kind kind = state_ == State::joining ? ACMD_JOIN : ACMD_GROUP_CHANGED;
  state_ = State::held;
  join_ = rejoin_of(record);
  deadline_.stop();
  dialer_.succeeded();
  pauses_.reset();
  refusals_ = 0;
  listener_(kind, record);
}

void Membership::try_again(const Problem& cause) {
  socket_.reset();
  dialer_.dial_later();
  if (state_ != State::held) return;
  state_ = State::rejoining;
  listener_(ACMD_GROUP_INTERRUPTED, tl::unexpected(cause));
}

void Membership::end(const Problem& cause) {
  const acmd_kind kind = state_ == State::joining ? ACMD_JOIN : ACMD_GROUP_LOST;
  state_ = State::over;
  socket_.reset();
  dialer_.stop();
  deadline_.stop();
  pause_.stop();
  listener_(kind, tl::unexpected(cause));
}

}  // namespace acmd::client
