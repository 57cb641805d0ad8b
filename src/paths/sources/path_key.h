// Which questions the SA answers alike.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "config/options.h"
#include "ib/path.h"

namespace acmd {

// The fields of a question that only a QoS policy looks at.
struct QosFields {
  static QosFields of(const PathConstraints& constraints) {
    return {constraints.service_id, constraints.qos_class};
  }
  void write_to(PathConstraints& constraints) const {
    constraints.service_id = service_id;
    constraints.qos_class = qos_class;
  }
  explicit operator bool() const { return service_id || qos_class; }
  bool operator==(const QosFields&) const = default;

  std::optional<uint64_t> service_id;
  std::optional<uint16_t> qos_class;
};

// Drops the selectors that ask for the best, which is what the SA gives anyway.
inline void drop_best(PathConstraints& constraints) {
  const auto drop = [](auto& selected) {
    if (selected && selected->selector == Selector::best) selected.reset();
  };
  drop(constraints.mtu);
  drop(constraints.rate);
  drop(constraints.lifetime);
}

// Drops those too, the fields that ask for what a path has anyway, and a service ID that `qos_service_ids`
// leaves out.
inline void drop_neutral(PathConstraints& constraints, const ResolveOptions& options) {
  // The kernel names these in every request. Zero is what a path within the subnet has anyway.
  if (constraints.tclass == 0) constraints.tclass.reset();
  if (constraints.flow_label == 0U) constraints.flow_label.reset();
  if (constraints.hop_limit == 0) constraints.hop_limit.reset();
  drop_best(constraints);
  if (constraints.service_id && options.qos_service_ids) {
    const auto covers = [id = *constraints.service_id](ServiceIdRange range) { return range.contains(id); };
    if (std::ranges::none_of(*options.qos_service_ids, covers)) constraints.service_id.reset();
  }
}

// Whether it asks for any path of its service, so that "no path" speaks of the port.
inline bool is_lenient(PathConstraints constraints) {
  QosFields{}.write_to(constraints);
  return constraints == PathConstraints{.reversible = constraints.reversible};
}

// Whether the SA's answer may only repeat what was asked.
inline bool dictates_attributes(const PathConstraints& constraints) {
  return constraints.sl || constraints.mtu || constraints.rate;
}

// Whether the path's MTU, rate or lifetime is outside what was asked. Codes that we do not know pass.
bool breaks_bound(const PathRecord& path, const PathConstraints& constraints);

// Whether the SA, having given `path` to a question with the same QoS fields and nothing else, would give it
// to this one too. Where the path would have to be lowered, only the SA knows how.
bool already_meets(const PathRecord& path, const PathQuery& query);

// Tells the cached paths to one destination apart. A LID is zero unless it picks one of a port's several.
struct PathKey {
  bool plain() const { return *this == PathKey{}; }
  bool operator==(const PathKey&) const = default;

  Lid dlid;
  Lid slid;
  PathConstraints constraints;
};

template <class Hash>
Hash AbslHashValue(Hash hash, const PathConstraints& constraints) {
  const auto byte = [](const auto& selected) { return selected ? selected->byte() : uint8_t{0}; };
  // Each value that is combined costs a multiplication, so the short ones go as one.
  const std::array<uint8_t, 6> bytes{
      constraints.sl.value_or(0), constraints.tclass.value_or(0), constraints.hop_limit.value_or(0),
      byte(constraints.mtu),      byte(constraints.rate),         byte(constraints.lifetime)};
  return Hash::combine(std::move(hash), constraints.service_id.value_or(0),
                       uint64_t{constraints.flow_label.value_or(0)} << 16 | constraints.qos_class.value_or(0),
                       bytes);
}

template <class Hash>
Hash AbslHashValue(Hash hash, const PathKey& key) {
  return Hash::combine(std::move(hash), key.dlid, key.slid, key.constraints);
}

template <class Hash>
Hash AbslHashValue(Hash hash, const PathQuery& query) {
  return Hash::combine(std::move(hash), query.dgid, query.dlid, query.slid, query.constraints);
}

}  // namespace acmd
