#include "map/format/content.h"

#include <format_generated.h>

#include <algorithm>

namespace acmd::map {
namespace {

// Writes equal arrays once: most profiles sort the ports alike.
template <class T>
class SharedArrays {
 public:
  using Offset = flatbuffers::Offset<flatbuffers::Vector<T>>;

  Offset add(flatbuffers::FlatBufferBuilder& builder, const std::vector<T>& values) {
    for (const auto& [earlier, offset] : written_) {
      if (*earlier == values) return offset;
    }
    return written_.emplace_back(&values, builder.CreateVector(values)).second;
  }

 private:
  std::vector<std::pair<const std::vector<T>*, Offset>> written_;
};

}  // namespace

Traits Traits::of(const PathRecord& path) {
  return {.flow_label = path.flow_label,
          .sl = path.sl,
          .mtu = path.mtu.byte(),
          .rate = path.rate.byte(),
          .lifetime = path.lifetime.byte(),
          .tclass = path.tclass,
          .hop_limit = path.hop_limit};
}

void Traits::write_to(PathRecord& path) const {
  path.reversible = true;
  path.flow_label = flow_label;
  path.sl = sl;
  path.mtu = Selected<Mtu>::from_byte(mtu);
  path.rate = Selected<Rate>::from_byte(rate);
  path.lifetime = Selected<Lifetime>::from_byte(lifetime);
  path.tclass = tclass;
  path.hop_limit = hop_limit;
}

std::vector<uint8_t> Content::encode() const {
  flatbuffers::FlatBufferBuilder builder;
  SharedArrays<Class> classes;
  SharedArrays<Cell> cells;
  std::vector<flatbuffers::Offset<wire::QosProfileTable>> written_tables;
  for (const QosProfileTable& table : tables) {
    std::vector<wire::Traits> traits;
    traits.reserve(table.traits.size());
    for (const Traits& each : table.traits) {
      traits.emplace_back(each.flow_label, each.sl, each.mtu, each.rate, each.lifetime, each.tclass,
                          each.hop_limit);
    }
    const auto written_traits = builder.CreateVectorOfStructs(traits);
    const auto sources = classes.add(builder, table.source_classes);
    const auto destinations = classes.add(builder, table.destination_classes);
    const auto loopback = cells.add(builder, table.loopback);
    const auto matrix = cells.add(builder, table.cells);
    written_tables.push_back(wire::CreateQosProfileTable(builder, written_traits, sources, destinations,
                                                         loopback, table.height, table.width, matrix));
  }

  std::vector<uint64_t> guids;
  std::vector<uint16_t> lids;
  for (const End& end : ends) {
    guids.push_back(end.guid.value);
    lids.push_back(end.lid.value);
  }
  const auto write_ranges = [&](const Ranges& ranges) {
    return wire::CreateRangesDirect(builder, &ranges.starts, &ranges.kinds);
  };
  const auto service_ids = write_ranges(profiles.service_ids);
  const auto qos_classes = write_ranges(profiles.qos_classes);
  builder.Finish(wire::CreateVersionDirect(builder, kFormat, partition.full().value, prefix, &guids, &lids,
                                           static_cast<uint8_t>(profiles.qos), service_ids, qos_classes,
                                           profiles.class_kinds, &profiles.tables, &written_tables),
                 kVersionIdentifier);
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

}  // namespace acmd::map
