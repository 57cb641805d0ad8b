#include <algorithm>

#include "protocol/client.h"
#include "protocol/client_wire.h"

namespace acmd::acm {
namespace {

// IBV_PATH_FLAG_GMP, PRIMARY and BIDIRECTIONAL.
constexpr uint32_t kReplyPathFlags = 0x2B;
// In the first data byte of a multipath reply.
constexpr uint8_t kFromMultipathRecord = 1;
constexpr size_t kCauseAt = wire::kDataAt + 2;

// Offsets in an endpoint reply.
constexpr size_t kGuidAt = kHeaderSize;
constexpr size_t kPortAt = kHeaderSize + 8;
constexpr size_t kDevicePortsAt = kHeaderSize + 9;
constexpr size_t kPKeyAt = kHeaderSize + 12;
constexpr size_t kAddressCountAt = kHeaderSize + 14;
constexpr size_t kProviderAt = kHeaderSize + 16;
constexpr size_t address_at(size_t index) { return kProviderAt + (index + 1) * Address::kFieldSize; }
static_assert(address_at(kMaxEndpointAddresses) <= 0xFFFF);

constexpr size_t counter_at(size_t index) { return kHeaderSize + index * sizeof(uint64_t); }

MutableBytes start_reply(MutableBytes buffer, size_t size, RequestId request, Status status = Status::ok) {
  const MutableBytes message = buffer.first(size);
  wire::start_message(message, static_cast<uint8_t>(request.opcode) | wire::kAck, request.transaction);
  message[wire::kStatusAt] = static_cast<uint8_t>(status);
  return message;
}

std::vector<uint8_t> new_reply(size_t size, RequestId request, Status status = Status::ok) {
  std::vector<uint8_t> message(size);
  start_reply(message, size, request, status);
  return message;
}

void store_text_field(MutableBytes message, size_t offset, std::string_view text) {
  std::ranges::copy(text.substr(0, Address::kMaxName), message.subspan(offset).begin());
}

std::string load_text_field(Bytes message, size_t offset) {
  const Bytes field = message.subspan(offset, Address::kFieldSize);
  return {field.begin(), std::ranges::find(field, 0)};
}

Reply parse_failure_reply(Bytes message) {
  FailureReply reply{static_cast<Status>(message[wire::kStatusAt]), static_cast<Cause>(message[kCauseAt])};
  // ibacm sends the question back with a failed SA query, so only ours can name a culprit.
  if (RequestId::of(message).opcode == Opcode::multipath && wire::entry_count(message) == 1U) {
    reply.culprit = wire::Entry::at(message, 0).address().value_or(Address{});
  }
  return reply;
}

std::optional<Reply> parse_resolve_reply(Bytes message) {
  const size_t count = wire::entry_count(message).value_or(0);
  if (count == 0 || !wire::Entry::at(message, 0).is_path()) return std::nullopt;
  ResolveReply reply{.path = PathRecord::load(wire::Entry::at(message, 0).field),
                     .port_rate = {message[wire::kDataAt]}};
  for (size_t i = 1; i < count; ++i) {
    const auto entry = wire::Entry::at(message, i);
    const auto address = entry.address();
    if (address && (entry.flags & wire::kSource) != 0) reply.source = *address;
  }
  return reply;
}

std::optional<Reply> parse_counters_reply(Bytes message) {
  const size_t count = message[wire::kDataAt];
  if (message.size() != counter_at(count)) return std::nullopt;
  Counters reply{.revision = message[wire::kDataAt + 2]};
  for (size_t i = 0; i < std::min(count, Counters::kCount); ++i) {
    reply.values[i] = load_be<uint64_t>(message, counter_at(i));
  }
  return reply;
}

std::optional<Reply> parse_endpoint_reply(Bytes message) {
  if (message.size() < address_at(0)) return std::nullopt;
  const size_t count = load_be<uint16_t>(message, kAddressCountAt);
  if (message.size() != address_at(count)) return std::nullopt;
  EndpointReply reply{.device_guid = {load_be<uint64_t>(message, kGuidAt)},
                      .port = message[kPortAt],
                      .device_ports = message[kDevicePortsAt],
                      .pkey = {load_be<uint16_t>(message, kPKeyAt)},
                      .provider = load_text_field(message, kProviderAt)};
  for (size_t i = 0; i < count; ++i) reply.addresses.push_back(load_text_field(message, address_at(i)));
  return reply;
}

// A path entry for each path, whose flags are the rate code of its source port.
std::optional<Reply> parse_multipath_reply(Bytes message) {
  const auto count = wire::entry_count(message);
  if (!count) return std::nullopt;
  MultipathReply reply{.from_multipath_record = (message[wire::kDataAt] & kFromMultipathRecord) != 0};
  for (size_t i = 0; i < *count; ++i) {
    const auto entry = wire::Entry::at(message, i);
    if (!entry.is_path()) return std::nullopt;
    reply.paths.push_back({PathRecord::load(entry.field), Rate{static_cast<uint8_t>(entry.flags)}});
  }
  return reply;
}

}  // namespace

Bytes write_failure(ReplySpace buffer, RequestId request, Status status, Cause cause) {
  const MutableBytes message = start_reply(buffer, kHeaderSize, request, status);
  message[kCauseAt] = static_cast<uint8_t>(cause);
  return message;
}

Bytes write_stopping(ReplySpace buffer, RequestId request) {
  return write_failure(buffer, request, Status::not_connected, Cause::stopping);
}

Bytes write_reply(ReplySpace buffer, uint64_t transaction, const ResolveReply& reply) {
  // ibacm's ib_acme rejects a whole reply whose source is of any other type.
  const bool with_source = reply.source.is_ip() || reply.source.type() == Address::Type::name;
  const MutableBytes message =
      start_reply(buffer, wire::size_with_entries(with_source ? 2 : 1), {Opcode::resolve, transaction});
  message[wire::kDataAt] = reply.port_rate.code;
  wire::store_entry(message, 0, kReplyPathFlags, reply.path);
  if (with_source) wire::store_entry(message, 1, wire::kSource, reply.source);
  return message;
}

Bytes write_reply(ReplySpace buffer, uint64_t transaction, const Counters& reply) {
  const MutableBytes message =
      start_reply(buffer, counter_at(Counters::kCount), {Opcode::counters, transaction});
  message[wire::kDataAt] = Counters::kCount;
  message[wire::kDataAt + 2] = reply.revision;
  for (size_t i = 0; i < Counters::kCount; ++i) store_be(message, counter_at(i), reply.values[i]);
  return message;
}

std::vector<uint8_t> encode_reply(uint64_t transaction, const EndpointReply& reply) {
  const size_t count = std::min(reply.addresses.size(), kMaxEndpointAddresses);
  auto message = new_reply(address_at(count), {Opcode::endpoint, transaction});
  store_be(message, kGuidAt, reply.device_guid.value);
  message[kPortAt] = reply.port;
  message[kDevicePortsAt] = reply.device_ports;
  store_be(message, kPKeyAt, reply.pkey.value);
  store_be(message, kAddressCountAt, static_cast<uint16_t>(count));
  store_text_field(message, kProviderAt, reply.provider);
  for (size_t i = 0; i < count; ++i) store_text_field(message, address_at(i), reply.addresses[i]);
  return message;
}

std::vector<uint8_t> encode_reply(uint64_t transaction, const MultipathReply& reply) {
  const size_t count = std::min<size_t>(reply.paths.size(), MultipathQuery::kMaxPaths);
  auto message = new_reply(wire::size_with_entries(count), {Opcode::multipath, transaction});
  message[wire::kDataAt] = reply.from_multipath_record ? kFromMultipathRecord : 0;
  for (size_t i = 0; i < count; ++i) {
    wire::store_entry(message, i, reply.paths[i].port_rate.code, reply.paths[i].record);
  }
  return message;
}

std::vector<uint8_t> encode_multipath_failure(uint64_t transaction, Status status, const Address& culprit,
                                              Cause cause) {
  auto message =
      new_reply(wire::size_with_entries(culprit ? 1 : 0), {Opcode::multipath, transaction}, status);
  message[kCauseAt] = static_cast<uint8_t>(cause);
  if (culprit) wire::store_entry(message, 0, 0, culprit);
  return message;
}

std::optional<Reply> parse_reply(Bytes message) {
  if (static_cast<Status>(message[wire::kStatusAt]) != Status::ok) return parse_failure_reply(message);
  switch (RequestId::of(message).opcode) {
    case Opcode::resolve: return parse_resolve_reply(message);
    case Opcode::counters: return parse_counters_reply(message);
    case Opcode::endpoint: return parse_endpoint_reply(message);
    case Opcode::multipath: return parse_multipath_reply(message);
  }
  return std::nullopt;
}

}  // namespace acmd::acm
