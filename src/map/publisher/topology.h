// The fabric's ports and cables, from the SA's tables. It decides what is withdrawn, never what a path is.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <compare>
#include <optional>
#include <vector>

#include "ib/ids.h"
#include "ib/mad.h"

namespace acmd::publisher {

inline constexpr SaAttribute kPortInfoRecord{UMAD_SA_ATTR_PORT_INFO_REC};
inline constexpr SaAttribute kLinkRecord{UMAD_SA_ATTR_LINK_REC};
inline constexpr SaAttribute kSmInfoRecord{UMAD_SA_ATTR_SM_INFO_REC};

// All of a port's PortInfo that bears on paths: width, speed, MTU and lanes. It is only ever compared.
using LinkState = uint64_t;

struct PortRecord {
  static constexpr size_t kSize = 68;
  static PortRecord load(Bytes bytes);

  Lid lid;
  uint8_t number = 0;  // Only a switch has a port 0.
  uint8_t lmc = 0;
  LinkState state = 0;
};

struct LinkRecord {
  static constexpr size_t kSize = 6;
  static LinkRecord load(Bytes bytes);
  auto operator<=>(const LinkRecord&) const = default;

  Lid from;
  uint8_t from_port = 0;
  uint8_t to_port = 0;
  Lid to;
};

struct SmRecord {
  static constexpr size_t kSize = 25;
  static SmRecord load(Bytes bytes);

  Lid lid;
  Guid guid;
  uint32_t activity = 0;  // OpenSM counts the packets with which it manages the subnet.
};

// Ports with equal attachments reach the rest of the fabric alike.
struct Attachment {
  bool operator==(const Attachment&) const = default;

  bool is_switch = false;
  uint8_t lmc = 0;
  Lid leaf;
  LinkState near = 0;
  LinkState far = 0;
};

class Topology {
 public:
  Topology() = default;
  Topology(const std::vector<PortRecord>& ports, const std::vector<LinkRecord>& links);

  // By base LID.
  const Attachment* find(Lid lid) const;
  // The base LIDs whose ports came, went or changed.
  absl::flat_hash_set<Lid> ports_changed_since(const Topology& before) const;
  bool same_trunks(const Topology& other) const { return trunks_ == other.trunks_; }
  // Whether another route could have another rate or MTU.
  bool mixed_trunks() const;

  size_t switches() const { return switches_; }
  // With those of switches.
  size_t physical_ports() const { return physical_ports_; }

 private:
  absl::flat_hash_map<Lid, Attachment> ports_;
  std::vector<std::pair<LinkRecord, LinkState>> trunks_;  // Between switches, each way. Sorted.
  size_t switches_ = 0;
  size_t physical_ports_ = 0;
};

}  // namespace acmd::publisher
