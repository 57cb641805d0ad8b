// Path records, and questions about them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "ib/ids.h"
#include "ib/units.h"

namespace acmd {

struct PathRecord {
  static constexpr size_t kSize = 64;
  using Wire = std::array<uint8_t, kSize>;

  // These need kSize bytes.
  static PathRecord load(Bytes bytes);
  void store(MutableBytes bytes) const;

  bool operator==(const PathRecord&) const = default;

  uint64_t service_id = 0;
  Gid dgid;
  Gid sgid;
  uint32_t flow_label = 0;
  Lid dlid;
  Lid slid;
  PKey pkey;
  uint16_t qos_class = 0;
  uint8_t sl = 0;
  uint8_t hop_limit = 0;
  uint8_t tclass = 0;
  uint8_t path_count = 0;
  uint8_t preference = 0;
  bool raw_traffic = false;
  bool reversible = false;
  Selected<Mtu> mtu;
  Selected<Rate> rate;
  Selected<Lifetime> lifetime;
};

inline PathRecord PathRecord::load(Bytes bytes) {
  const auto flow = load_be<uint32_t>(bytes, 44);
  const auto qos = load_be<uint16_t>(bytes, 52);
  return {.service_id = load_be<uint64_t>(bytes, 0),
          .dgid = Gid::load(bytes, 8),
          .sgid = Gid::load(bytes, 24),
          .flow_label = flow >> 8 & 0xFFFFF,
          .dlid = {load_be<uint16_t>(bytes, 40)},
          .slid = {load_be<uint16_t>(bytes, 42)},
          .pkey = {load_be<uint16_t>(bytes, 50)},
          .qos_class = static_cast<uint16_t>(qos >> 4),
          .sl = static_cast<uint8_t>(qos & 0xF),
          .hop_limit = static_cast<uint8_t>(flow),
          .tclass = bytes[48],
          .path_count = static_cast<uint8_t>(bytes[49] & 0x7F),
          .preference = bytes[57],
          .raw_traffic = flow >> 31 != 0,
          .reversible = bytes[49] >> 7 != 0,
          .mtu = Selected<Mtu>::from_byte(bytes[54]),
          .rate = Selected<Rate>::from_byte(bytes[55]),
          .lifetime = Selected<Lifetime>::from_byte(bytes[56])};
}

inline void PathRecord::store(MutableBytes bytes) const {
  store_be(bytes, 0, service_id);
  dgid.store(bytes, 8);
  sgid.store(bytes, 24);
  store_be(bytes, 40, dlid.value);
  store_be(bytes, 42, slid.value);
  store_be<uint32_t>(bytes, 44, (raw_traffic ? 1U << 31 : 0) | (flow_label & 0xFFFFF) << 8 | hop_limit);
  bytes[48] = tclass;
  bytes[49] = static_cast<uint8_t>((reversible ? 0x80 : 0) | (path_count & 0x7F));
  store_be(bytes, 50, pkey.value);
  store_be(bytes, 52, static_cast<uint16_t>(qos_class << 4 | (sl & 0xF)));
  bytes[54] = mtu.byte();
  bytes[55] = rate.byte();
  store_be(bytes, 56, uint64_t{lifetime.byte()} << 56 | uint64_t{preference} << 48);
}

// What a question asks of a path, besides its ends and its partition.
struct PathConstraints {
  // In a client's record, each field that is not zero is a constraint.
  static PathConstraints of(const PathRecord& record);
  // The reverse. A constraint whose value is zero is lost, as in any client's record.
  void write_to(PathRecord& record) const;
  // Such as "rate above 40 Gb/s, SL 1"; empty where there is nothing to say.
  std::string to_string() const;

  bool operator==(const PathConstraints&) const = default;

  std::optional<uint64_t> service_id;
  std::optional<uint32_t> flow_label;
  std::optional<uint16_t> qos_class;
  std::optional<uint8_t> sl;
  std::optional<uint8_t> tclass;
  std::optional<uint8_t> hop_limit;
  std::optional<Selected<Mtu>> mtu;
  std::optional<Selected<Rate>> rate;
  std::optional<Selected<Lifetime>> lifetime;
  // False where a path that works one way only will do.
  bool reversible = true;
};

// A PathRecord question to the SA. Ends that are zero are left open.
struct PathQuery {
  // The question that a record and its component mask put.
  static PathQuery of(const PathRecord& record, uint64_t mask);
  PathRecord record() const;
  uint64_t mask() const;

  bool operator==(const PathQuery&) const = default;

  Gid sgid;
  Gid dgid;
  Lid slid;
  Lid dlid;
  PKey pkey;
  // For a table: at most this many paths for each pair of ports. Zero leaves it open.
  uint8_t path_count = 0;
  PathConstraints constraints;
};

// A MultiPathRecord question.
struct MultipathQuery {
  // Sources and destinations together. OpenSM ignores any more without a word.
  static constexpr size_t kMaxGids = 11;
  static constexpr uint8_t kMaxPaths = 127;

  bool operator==(const MultipathQuery&) const = default;

  std::vector<Gid> sources;
  std::vector<Gid> destinations;
  PKey pkey;
  uint8_t path_count = 1;    // In all.
  bool independent = false;  // As few shared links and switches as can be.
  PathConstraints constraints;
};

}  // namespace acmd
