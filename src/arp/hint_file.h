// A partition's hints, as the publisher keeps them beside its map. docs/map-format.md has the layout.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "arp/hint.h"
#include "base/result.h"
#include "map/format/head.h"

namespace acmd::arp {

inline constexpr std::string_view kHintFile = "hints";
// An address and a link address.
inline constexpr size_t kHintRecordSize = sizeof(Ipv6Bytes) + LinkAddress::kSize;
// A whole record holds the header, and the rest is for what does not compress.
inline constexpr size_t kMaxHintFile = (kMaxHints + 1024) * kHintRecordSize;

// Below the map's folder.
inline std::string hint_path(PKey partition) {
  return fmt::format("{}/{}", map::partition_folder(partition), kHintFile);
}

std::vector<uint8_t> hint_records(std::span<const Hint> hints);
// Of hints for one address, the first is kept. Past kMaxHints, the last are left out.
std::vector<uint8_t> write_hint_file(PKey partition, Bytes records);
// Gives the records.
Result<std::vector<uint8_t>> read_hint_file(PKey partition, Bytes file);
Hint hint_at(Bytes records, size_t index);

}  // namespace acmd::arp
