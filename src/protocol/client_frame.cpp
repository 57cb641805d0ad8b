#include <limits>

#include "protocol/client.h"
#include "protocol/client_wire.h"

namespace acmd::acm {
namespace {

Frame frame_within(Bytes stream, size_t limit) {
  if (!stream.empty() && stream[0] != wire::kVersion) return {Frame::Kind::broken};
  if (stream.size() < kHeaderSize) return {Frame::Kind::incomplete};
  const size_t size = wire::has_host_order_length(stream) ? wire::load_host<uint16_t>(stream, wire::kLengthAt)
                                                          : load_be<uint16_t>(stream, wire::kLengthAt);
  if (size < kHeaderSize || size > limit) return {Frame::Kind::broken};
  if (stream.size() < size) return {Frame::Kind::incomplete};
  return {Frame::Kind::message, size};
}

}  // namespace

RequestId RequestId::of(Bytes message) {
  return {static_cast<Opcode>(message[wire::kOpcodeAt] & ~wire::kAck),
          wire::load_host<uint64_t>(message, wire::kTransactionAt)};
}

Frame frame_request(Bytes stream) { return frame_within(stream, kMaxRequestSize); }

Frame frame_reply(Bytes stream) { return frame_within(stream, std::numeric_limits<uint16_t>::max()); }

}  // namespace acmd::acm
