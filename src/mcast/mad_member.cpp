#include "mcast/mad_member.h"

#include <algorithm>
#include <array>

#include "protocol/mcast.h"

namespace acmd {
namespace {

constexpr size_t kMadMethodOffset = 3;
constexpr size_t kMadStatusOffset = 4;
constexpr size_t kMadTransactionEnd = 16;
constexpr size_t kMadCommonHeaderSize = 24;

MemberDrop drop_for(SaStatus status) {
  switch (status) {
    case SaStatus::denied: return MemberDrop::denied;
    case SaStatus::no_resources: return MemberDrop::over_limit;
    case SaStatus::busy: return MemberDrop::unreachable;
    default: return MemberDrop::refused;
  }
}

}  // namespace

std::optional<Mad> error_answer(Bytes packet, SaStatus status) {
  if (packet.size() < kMadTransactionEnd || (packet[kMadMethodOffset] & UMAD_METHOD_RESP_MASK) != 0) {
    return std::nullopt;
  }
  Mad answer{};
  store_bytes(answer, 0, packet.first(std::min(packet.size(), kMadCommonHeaderSize)));
  answer[kMadMethodOffset] = static_cast<uint8_t>(response_to(SaMethod{packet[kMadMethodOffset]}));
  store_be(answer, kMadStatusOffset, static_cast<uint16_t>(status));
  return answer;
}

MadMember::MadMember(std::shared_ptr<MemberAccount> account, MemberIdentity identity,
                     Member::PortFinder find_port, Counters<MemberDrop>& drops, Sender send)
    : drops_(drops),
      send_(std::move(send)),
      member_(std::move(account), identity, std::move(find_port), *this) {}

void MadMember::receive(Bytes packet) {
  if (packet.size() != SaMessage::kMadSize) return reject(packet, SaStatus::request_invalid);
  const auto message = SaMessage::parse(packet);
  if (!message) return reject(packet, SaStatus::bad_version);
  const SaHeader& header = message->header;
  if (header.method == response_to(SaMethod::report)) return;  // Welcome, but not needed.
  if (header.method != SaMethod::set && header.method != SaMethod::remove) {
    return reject(packet, SaStatus::method_unsupported);
  }
  if (header.attribute != SaAttribute::member_record) return reject(packet, SaStatus::attribute_unsupported);
  member_.submit(
      {.kind = header.method == SaMethod::set ? MemberRequest::Kind::join : MemberRequest::Kind::leave,
       .record = MemberRecord::load(message->payload),
       .mask = header.mask,
       .transaction = header.transaction,
       .local_port = mcast_socket::names_local_port(packet)});
}

void MadMember::reject(Bytes packet, SaStatus status) {
  drops_.add(MemberDrop::malformed);
  if (const auto answer = error_answer(packet, status)) send_(*answer);
}

void MadMember::send(const SaHeader& header, const MemberRecord& record, std::string_view cause) {
  std::array<uint8_t, MemberRecord::kSize> payload{};
  record.store(payload);
  std::vector<uint8_t> mad = SaMessage::encode(header, payload);
  mcast_socket::store_cause(mad, cause);
  send_(mad);
}

void MadMember::on_answer(const MemberRequest& request, const Ruling& ruling, const MemberRecord& record) {
  if (!ruling.ok()) drops_.add(drop_for(ruling.status));
  send({.method = response_to(request.kind == MemberRequest::Kind::join ? SaMethod::set : SaMethod::remove),
        .status = ruling.status,
        .transaction = request.transaction,
        .attribute = SaAttribute::member_record,
        .mask = request.mask},
       record, ruling.cause);
}

void MadMember::on_change(const MemberRecord& record) { report(record, {}); }

void MadMember::on_interruption(const MemberRecord& record, const Ruling& why) { report(record, why); }

void MadMember::report(const MemberRecord& record, const Ruling& ruling) {
  send({.method = SaMethod::report,
        .status = ruling.status,
        .transaction = ++reports_,
        .attribute = SaAttribute::member_record},
       record, ruling.cause);
}

}  // namespace acmd
