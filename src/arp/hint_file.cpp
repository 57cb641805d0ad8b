#include "arp/hint_file.h"

#include <absl/container/btree_map.h>

#include "map/format/envelope.h"

namespace acmd::arp {
namespace {

// The last byte is the format.
constexpr std::array<uint8_t, 8> kHintMagic{'A', 'C', 'M', 'H', 'I', 'N', 'T', 1};
constexpr size_t kHintHeaderSize = kHintMagic.size() + sizeof(PKey);

}  // namespace

std::vector<uint8_t> hint_records(std::span<const Hint> hints) {
  std::vector<uint8_t> records(hints.size() * kHintRecordSize);
  for (size_t i = 0; i < hints.size(); ++i) {
    store_bytes(records, i * kHintRecordSize, as_ipv6(hints[i].address));
    store_bytes(records, i * kHintRecordSize + sizeof(Ipv6Bytes), hints[i].link.bytes);
  }
  return records;
}

std::vector<uint8_t> write_hint_file(PKey partition, Bytes records) {
  // In the order of their addresses they compress well, and the same hints make the same file.
  absl::btree_map<Ipv6Bytes, size_t> places;
  for (size_t at = 0; at + kHintRecordSize <= records.size() && places.size() < kMaxHints;
       at += kHintRecordSize)
    places.emplace(load_host<Ipv6Bytes>(records, at), at);
  std::vector<uint8_t> contents(kHintHeaderSize + places.size() * kHintRecordSize);
  store_bytes(contents, 0, kHintMagic);
  store_be(contents, kHintMagic.size(), partition.full().value);
  size_t end = kHintHeaderSize;
  for (const auto& [address, at] : places) {
    store_bytes(contents, end, records.subspan(at, kHintRecordSize));
    end += kHintRecordSize;
  }
  return map::compress(contents);
}

Result<std::vector<uint8_t>> read_hint_file(PKey partition, Bytes file) {
  Result<std::vector<uint8_t>> contents =
      map::decompress(file, kHintHeaderSize + kMaxHints * kHintRecordSize);
  if (!contents) return contents;
  if (contents->size() % kHintRecordSize != kHintHeaderSize ||
      !std::equal(kHintMagic.begin(), kHintMagic.end(), contents->begin())) {
    return fail("not a file of hints in a format that this release reads");
  }
  const PKey named{load_be<uint16_t>(*contents, kHintMagic.size())};
  if (!named.same_partition(partition)) return fail("the hints are those of partition {}", named);
  contents->erase(contents->begin(), contents->begin() + kHintHeaderSize);
  for (size_t i = 0; i < contents->size() / kHintRecordSize; ++i) {
    if (const Hint hint = hint_at(*contents, i); hint.link.gid().is_multicast())
      return fail("the hint for {} names a group", hint.address);
  }
  return contents;
}

Hint hint_at(Bytes records, size_t index) {
  const size_t at = index * kHintRecordSize;
  return {from_ipv6(load_host<Ipv6Bytes>(records, at)),
          {load_host<decltype(LinkAddress::bytes)>(records, at + sizeof(Ipv6Bytes))}};
}

}  // namespace acmd::arp
