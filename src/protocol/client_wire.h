// The header and the entries that the client protocol's requests and replies share.
#pragma once

#include <cstring>

#include "protocol/client.h"

namespace acmd::acm::wire {

inline constexpr uint8_t kVersion = 1;
inline constexpr uint8_t kOpcodeMask = 0x0F;
inline constexpr uint8_t kAck = 0x80;

// Offsets in the header. The meaning of the three data bytes depends on the opcode.
inline constexpr size_t kOpcodeAt = 1;
inline constexpr size_t kStatusAt = 2;
inline constexpr size_t kDataAt = 3;
inline constexpr size_t kLengthAt = 6;
inline constexpr size_t kTransactionAt = 8;

// An entry's type is an Address::Type, or this.
inline constexpr uint16_t kPathType = 0x10;

inline constexpr uint32_t kSource = 1U << 0;
inline constexpr uint32_t kDestination = 1U << 1;
inline constexpr uint32_t kNoDelay = 1U << 30;
inline constexpr uint32_t kForceSa = 1U << 31;

inline bool has_host_order_length(Bytes header) {
  return static_cast<Opcode>(header[kOpcodeAt] & kOpcodeMask) == Opcode::resolve;
}

// The size of `message` becomes the length.
inline void write_header(MutableBytes message, uint8_t opcode, uint64_t transaction) {
  store_host(message, 0, uint64_t{0});
  message[0] = kVersion;
  message[kOpcodeAt] = opcode;
  const auto length = static_cast<uint16_t>(message.size());
  if (has_host_order_length(message)) {
    store_host(message, kLengthAt, length);
  } else {
    store_be(message, kLengthAt, length);
  }
  store_host(message, kTransactionAt, transaction);
}

// Clears the rest of `message` too.
inline void start_message(MutableBytes message, uint8_t opcode, uint64_t transaction) {
  std::memset(message.data(), 0, message.size());
  write_header(message, opcode, transaction);
}

inline RequestId id_of(Bytes message) {
  return {static_cast<Opcode>(message[kOpcodeAt] & ~kAck), load_host<uint64_t>(message, kTransactionAt)};
}

inline Frame frame_within(Bytes stream, size_t limit) {
  if (!stream.empty() && stream[0] != kVersion) return {Frame::Kind::broken};
  if (stream.size() < kHeaderSize) return {Frame::Kind::incomplete};
  const size_t size = has_host_order_length(stream) ? load_host<uint16_t>(stream, kLengthAt)
                                                    : load_be<uint16_t>(stream, kLengthAt);
  if (size < kHeaderSize || size > limit) return {Frame::Kind::broken};
  if (stream.size() < size) return {Frame::Kind::incomplete};
  return {Frame::Kind::message, size};
}

constexpr size_t size_with_entries(size_t count) { return kHeaderSize + count * kEntrySize; }

// Empty where the message ends in the middle of one.
inline std::optional<size_t> entry_count(Bytes message) {
  const size_t size = message.size() - kHeaderSize;
  return size % kEntrySize == 0 ? std::optional{size / kEntrySize} : std::nullopt;
}

struct Entry {
  static constexpr size_t kTypeAt = 4;
  static constexpr size_t kFieldAt = 8;

  // The first of `entries`.
  static Entry of(Bytes entries) {
    return {load_host<uint32_t>(entries, 0), load_host<uint16_t>(entries, kTypeAt),
            entries.subspan(kFieldAt, kEntrySize - kFieldAt)};
  }
  static Entry at(Bytes message, size_t index) { return of(message.subspan(size_with_entries(index))); }

  bool is_path() const { return type == kPathType; }
  bool is_address() const { return type != 0 && type <= static_cast<uint16_t>(Address::Type::lid); }
  std::optional<Address> address() const {
    return is_address() ? Address::load(static_cast<Address::Type>(type), field) : std::nullopt;
  }

  uint32_t flags = 0;
  uint16_t type = 0;
  Bytes field;
};

// Returns the entry's field.
inline MutableBytes start_entry(MutableBytes message, size_t index, uint32_t flags, uint16_t type) {
  const MutableBytes entry = message.subspan(size_with_entries(index), kEntrySize);
  store_host(entry, 0, flags);
  store_host(entry, Entry::kTypeAt, std::array<uint16_t, 2>{type, 0});
  return entry.subspan(Entry::kFieldAt);
}

inline void store_entry(MutableBytes message, size_t index, uint32_t flags, const Address& address) {
  store_host(start_entry(message, index, flags, static_cast<uint16_t>(address.type())), 0, address.field());
}

inline void store_entry(MutableBytes message, size_t index, uint32_t flags, const PathRecord& record) {
  record.store(start_entry(message, index, flags, kPathType));
}

}  // namespace acmd::acm::wire
