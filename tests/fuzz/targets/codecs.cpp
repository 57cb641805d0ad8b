#include <cstring>
#include <variant>

#include "ib/mad.h"
#include "ib/member.h"
#include "ib/sa_records.h"
#include "protocol/client.h"
#include "protocol/control.h"
#include "protocol/netlink.h"
#include "protocol/peer.h"
#include "tests/fuzz/targets/support.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {
namespace {

// Cuts a stream into messages, as the reader of a connection does.
void each_message(Bytes stream, acm::Frame (*frame_of)(Bytes), void (*visit)(Bytes)) {
  for (acm::Frame frame; (frame = frame_of(stream)).kind == acm::Frame::Kind::message;) {
    require(frame.size >= acm::kHeaderSize && frame.size <= stream.size(), "a frame lies within the stream");
    require(frame_of(stream.first(frame.size - 1)).kind == acm::Frame::Kind::incomplete,
            "a part is incomplete");
    visit(exact_copy(stream.first(frame.size)));
    stream = stream.subspan(frame.size);
  }
}

// Writes into two buffers with different contents, to see that nothing of an earlier reply is left.
std::vector<uint8_t> written_in_full(auto write) {
  acm::ReplyBuffer clean{};
  acm::ReplyBuffer used;
  used.fill(0xAA);
  const Bytes reply = write(clean);
  require(std::ranges::equal(reply, write(used)), "every byte of a reply is set");
  return exact_copy(reply);
}

void check_request(Bytes message) {
  require(message.size() <= acm::kMaxRequestSize, "a request is within its limit");
  const acm::RequestId id = acm::RequestId::of(message);
  auto request = acm::parse_request(message);
  if (request) {
    // The encoder has no use for a source LID in a hint, and leaves it out.
    auto* const resolve = std::get_if<acm::ResolveRequest>(&*request);
    if (resolve != nullptr && !resolve->by_path) resolve->source_lid = {};
    const std::vector<uint8_t> again = acm::encode_request(id.transaction, *request);
    require(acm::frame_request(again).size == again.size(), "a request is framed");
    require(acm::parse_request(again) == request, "a request reads back");
    return;
  }
  require(request.error() != acm::Status::ok, "a refusal has an error status");
  const auto reply =
      written_in_full([&](auto& buffer) { return acm::write_failure(buffer, id, request.error()); });
  require(acm::RequestId::of(reply).transaction == id.transaction, "a refusal echoes the transaction");
}

void check_reply(Bytes message) {
  const auto reply = acm::parse_reply(message);
  if (!reply) return;
  const auto encode = []<class T>(const T& each) {
    if constexpr (std::same_as<T, acm::FailureReply>) {
      return acm::encode_multipath_failure(1, each.status, each.culprit, each.cause);
    } else if constexpr (std::same_as<T, acm::ResolveReply> || std::same_as<T, acm::Counters>) {
      return written_in_full([&](auto& buffer) { return acm::write_reply(buffer, 1, each); });
    } else {
      return acm::encode_reply(1, each);
    }
  };
  const std::vector<uint8_t> again = std::visit(encode, *reply);
  require(acm::frame_reply(again).size == again.size(), "a reply is framed");
  const auto second = acm::parse_reply(again);
  require(second && second->index() == reply->index() && std::visit(encode, *second) == again,
          "a reply reads back");
}

template <class Record>
void check_record(Bytes bytes) {
  if (bytes.size() < Record::kSize) return;
  const Record record = Record::load(exact_copy(bytes.first(Record::kSize)));
  if constexpr (requires { record.store(MutableBytes{}); }) {
    std::vector<uint8_t> stored(Record::kSize);
    record.store(stored);
    require(Record::load(stored) == record, "a record reads back");
  }
}

template <class Record>
void check_table(const SaMessage& message) {
  check_record<Record>(message.payload);
  for (size_t i = 0; i < message.table_size(Record::kSize).value_or(0); ++i) {
    require(message.table_record(i).size() >= Record::kSize, "a table's record is whole");
    check_record<Record>(message.table_record(i));
  }
}

}  // namespace

void client_request(Bytes input) { each_message(input, acm::frame_request, check_request); }

void client_reply(Bytes input) { each_message(input, acm::frame_reply, check_reply); }

void peer_message(Bytes input) {
  const auto message = PeerMessage::parse(input);
  if (!message) return;
  require(PeerMessage::parse(message->encode()) == message, "a peer's message reads back");
  require_printable(message->source.to_string() + spell(message->destination));
  for (const Gid group : message->groups) {
    if (const auto name = PeerGroupName::of(group))
      require(name->mgid() == group, "a group's name gives its MGID");
  }
}

void sa_message(Bytes input) {
  const auto message = SaMessage::parse(input);
  if (!message) return;
  require_printable(describe(message->header.status));
  check_table<PathRecord>(*message);
  check_table<MemberRecord>(*message);
  check_table<NodeRecord>(*message);
  check_record<SaFeatures>(message->payload);
  GidNotice::parse(message->payload);
  if (message->payload.size() < PathRecord::kSize) return;
  const PathQuery query = PathQuery::of(PathRecord::load(message->payload), message->header.mask);
  require_printable(query.constraints.to_string());
}

void netlink(Bytes input) {
  while (!input.empty()) {
    const size_t before = input.size();
    const kernel::Message message = kernel::take_message(input);
    require(input.size() < before, "each message shortens the datagram");

    kernel::Reply reply{};
    if (const auto* path = std::get_if<kernel::PathRequest>(&message)) {
      require(path->device.size() <= 64, "a device's name lies within its field");
      reply = kernel::encode_path_reply(path->id, path->query.record(), path->query.constraints.reversible);
    } else if (const auto* address = std::get_if<kernel::AddressRequest>(&message)) {
      require(address->destination.is_ip(), "the kernel asks for IP addresses");
      reply = kernel::encode_address_reply(address->id, {});
    } else if (const auto* bad = std::get_if<kernel::BadRequest>(&message)) {
      reply = kernel::encode_refusal(bad->id);
    } else {
      continue;
    }
    uint32_t length = 0;
    std::memcpy(&length, reply.buffer.data(), sizeof length);
    require(length == reply.size, "a reply states its length");
  }
}

void control_request(Bytes input) {
  auto request = ControlRequest::parse(as_text(input));
  if (!request) return require_printable(request.error());
  request->text("command");
  request->flag("verify");
  request->texts("topics");
  request->pkey();
  require(request->number("count", 127).value_or(0) <= 127, "a number is within its limit");
  require_printable(request->constraints().to_string());
  require_printable(spell(request->address("source")));
  require(request->addresses("destinations").size() <= kMaxControlList, "a list is within its limit");
  if (const auto checked = request->check(); !checked) require_printable(checked.error());
}

}  // namespace acmd::fuzz
