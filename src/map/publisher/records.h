// The SA's records that only the publisher reads, and the requests for them (IBA 1.4, 15.2.5).
#pragma once

#include <array>
#include <compare>
#include <optional>
#include <vector>

#include "ib/sa_records.h"
#include "map/publisher/policy.h"
#include "map/publisher/sa_reader.h"

namespace acmd::publisher {

inline constexpr size_t kLidsPerBlock = 64;  // Of a switch's forwarding table.
inline constexpr uint8_t kNoRoute = 0xFF;    // An entry of one.
inline constexpr size_t kPKeysPerBlock = 32;
inline constexpr size_t kGuidsPerBlock = 8;

// The most that a port, a cable or a route lets through. The default lets nothing through.
struct Capacity {
  static Capacity of(Rate rate, Mtu mtu);
  Rate rate() const;

  explicit operator bool() const { return rank != 0 && mtu != 0; }
  auto operator<=>(const Capacity&) const = default;

  uint8_t rank = 0;  // Of the rate, in OpenSM's order.
  uint8_t mtu = 0;
};

inline Capacity narrower(Capacity one, Capacity other) {
  return {std::min(one.rank, other.rank), std::min(one.mtu, other.mtu)};
}
inline bool holds_back(Capacity cable, Capacity ends) { return narrower(cable, ends) != ends; }
inline Capacity wider(Capacity one, Capacity other) {
  return {std::max(one.rank, other.rank), std::max(one.mtu, other.mtu)};
}

// The part of a PortInfoRecord that bears on paths.
struct PortRecord {
  static constexpr size_t kSize = 68;
  static constexpr uint8_t kDown = 1;
  static constexpr uint8_t kInitializing = 2;
  static constexpr uint8_t kActive = 4;

  static PortRecord load(Bytes bytes);
  // Of a switch, only port 0 says whether the extended speeds count.
  Capacity capacity(const PortRecord& management_port) const;
  bool operator==(const PortRecord&) const = default;

  uint8_t state = 0;
  uint8_t width = 0;
  uint8_t speed = 0;
  uint8_t extended_speed = 0;
  bool xdr = false;
  uint8_t mtu = 0;
  uint8_t lmc = 0;
  uint8_t guid_capacity = 0;
  bool has_extended_speeds = false;
  uint16_t rate_capabilities = 0;  // By these OpenSM lowers a rate that the port may not know.
};

// Picks the ports that are in one state, or the active ones that have one width, speed or MTU.
struct PortFilter {
  enum class Field : uint8_t { state, width, speed, extended_speed, mtu };

  bool matches(const PortRecord& port) const;

  Field field{};
  uint8_t value = 0;
};

struct SmRecord {
  static constexpr size_t kSize = 25;
  static SmRecord load(Bytes bytes);

  Guid guid;
  uint32_t activity = 0;  // OpenSM counts the packets with which it manages the subnet.
};

enum class Table : uint8_t { nodes, ports, links, pkeys, guids, routes };

// A part of a table that one request reads.
struct Piece {
  SaRequest request() const;
  auto operator<=>(const Piece&) const = default;

  Table table{};
  Lid lid;                        // Zero for all.
  std::optional<uint16_t> index;  // A port's number, or a block's.
};

size_t record_size(Table table);
SaRequest filter_request(PortFilter filter, std::optional<uint16_t> port_number);
SaRequest features_request();
SaRequest sm_request(Lid sm_lid);
SaRequest path_request(SaMethod method, PathQuery query, const QosFields& fields);

// The records of an answer to a GetTable. They are valid as long as the message.
Result<std::vector<Bytes>> records_of(const SaMessage& message, size_t size);

}  // namespace acmd::publisher
