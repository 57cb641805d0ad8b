// What a version of the map holds, in the form in which it is written.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ib/path.h"
#include "map/format/envelope.h"

namespace acmd::map {

inline constexpr size_t kMaxEnds = 1 << 18;
inline constexpr size_t kMaxProfiles = 64;
inline constexpr size_t kMaxRanges = 4096;
inline constexpr size_t kMaxTraits = 254;

// One end of a path. A port has one for each of its GUIDs with each of its LIDs. A GUID's first end has the
// base LID, and only that one is a source.
struct End {
  auto operator<=>(const End&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const End& end) {
    return Hash::combine(std::move(hash), end.guid, end.lid);
  }

  Guid guid;
  Lid lid;
};

// What a reversible path has besides its ends and its partition.
struct Traits {
  static Traits of(const PathRecord& path);
  void write_to(PathRecord& path) const;
  bool operator==(const Traits&) const = default;

  uint32_t flow_label = 0;
  uint8_t sl = 0;
  uint8_t mtu = 0;  // These three with their selectors.
  uint8_t rate = 0;
  uint8_t lifetime = 0;
  uint8_t tclass = 0;
  uint8_t hop_limit = 0;
};

// Counts a table's traits from 1. Zero is no answer.
using Cell = uint8_t;
// Counts a table's rows or columns from 1. Zero is no answer.
using Class = uint16_t;
// Added to a source's class: the row gives no answer. Only format 1 has such rows.
inline constexpr Class kHeldBack = 0x8000;

// All paths under one profile. Sources with equal rows share a class, as do destinations with equal columns.
struct QosProfileTable {
  bool operator==(const QosProfileTable&) const = default;

  std::vector<Traits> traits;
  // For each end.
  std::vector<Class> source_classes;
  std::vector<Class> destination_classes;
  std::vector<Cell> loopback;  // The path to this end from its own GUID.
  Class height = 0;
  Class width = 0;
  std::vector<Cell> cells;  // Row by row.
};

// Sorts numbers into kinds. A range lasts until the next starts, and what comes before the first is of kind
// 0.
struct Ranges {
  bool operator==(const Ranges&) const = default;

  std::vector<uint64_t> starts;
  std::vector<uint8_t> kinds;
};

enum class Qos : uint8_t {
  off,       // Service IDs and QoS classes change no path.
  unknown,   // They may, and the map answers no question that has one.
  profiled,  // They choose the table.
};
constexpr auto names(Qos) { return std::to_array<std::string_view>({"off", "unknown", "profiled"}); }

// Which table answers a question. A field that the question leaves out is of kind 0.
struct Profiles {
  bool operator==(const Profiles&) const = default;

  Qos qos = Qos::off;
  Ranges service_ids;
  Ranges qos_classes;
  uint8_t class_kinds = 1;
  std::vector<uint8_t> tables{0};  // By the kind of service ID, then by the kind of class.
};

struct Content {
  // What Version::open() reads. Equal content gives equal bytes.
  std::vector<uint8_t> encode() const;
  bool operator==(const Content&) const = default;

  PKey partition;
  uint64_t prefix = 0;
  std::vector<End> ends;  // Sorted.
  Profiles profiles;
  std::vector<QosProfileTable> tables;
};

inline constexpr const char* kVersionIdentifier = "ACMV";

}  // namespace acmd::map
