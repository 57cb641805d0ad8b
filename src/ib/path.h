// Path records, and questions about them.
#pragma once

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

  // Both need kSize bytes.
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
