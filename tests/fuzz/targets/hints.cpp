// The publisher's file of hints, which each steering daemon reads.
#include "arp/hint_file.h"
#include "map/format/envelope.h"
#include "tests/fuzz/targets/support.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {

// The input is the file's contents, since zstd's checksum stops a changed file.
void hint_file(Bytes input) {
  const auto records = arp::read_hint_file(kDefaultPKey, map::compress(input));
  if (!records) return require_printable(records.error());
  require(!arp::read_hint_file({0x8001}, map::compress(input)), "hints stay in their partition");
  std::vector<arp::Hint> hints;
  for (size_t i = 0; i < records->size() / arp::kHintRecordSize; ++i) {
    hints.push_back(arp::hint_at(*records, i));
    require(!hints.back().link.gid().is_multicast(), "a hint names one port");
  }
  require(arp::hint_records(hints) == *records, "hints read back");
  require(arp::read_hint_file(kDefaultPKey, arp::write_hint_file(kDefaultPKey, *records)).has_value(),
          "the publisher can read what it writes");
}

}  // namespace acmd::fuzz
