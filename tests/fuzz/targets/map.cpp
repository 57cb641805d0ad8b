// Whatever the map's reader accepts must answer safely, and survive being written out and read again.
#include "map/format/version.h"
#include "map/format/version_loader.h"
#include "tests/fuzz/targets/support.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {
namespace {

constexpr uint64_t kMapPrefix = 0xFE80ULL << 48;

void try_head(Bytes file) {
  const auto head = map::Head::parse(file);
  if (!head) return require_printable(head.error());
  require(map::Head::parse(head->to_file()) == head, "a head reads back");
  const PortInfo port{.gid = {head->prefix, {1}}, .sm_lid = head->sm_lid};
  const TimePoint now = TimePoint{} + 1h;
  const auto lease = head->lease(port, head->partition, map::WallTime{1'800'000'000'000ms}, now);
  require(!lease || (lease->since < now && lease->until <= now + map::kLease), "a lease is short");
}

void try_version(Bytes contents) {
  const map::Head head{.partition = kDefaultPKey, .prefix = kMapPrefix};
  const auto version = map::Version::open(contents, head);
  if (!version) return require_printable(version.error());
  const map::Content content = version->content();
  const std::vector<uint8_t> again = content.encode();
  require(map::Version::open(again, head).value().content() == content, "a version reads back");

  const auto ends = std::span{content.ends}.first(std::min<size_t>(content.ends.size(), 16));
  for (const map::End& from : ends) {
    for (const map::End& to : ends) {
      for (const Gid dgid : {Gid{}, Gid{kMapPrefix, to.guid}}) {
        const auto path = version->find({.sgid = {kMapPrefix, from.guid},
                                         .slid = from.lid,
                                         .dgid = dgid,
                                         .dlid = to.lid,
                                         .pkey = kDefaultPKey,
                                         .service_id = to.lid.value * 10,
                                         .qos_class = from.lid.value % 20});
        require(!path || (path->dlid == to.lid && path->slid == from.lid), "a path has the ends asked for");
      }
    }
  }
}

}  // namespace

// With a head that names the input, so that its hash is right. zstd's checksum stops a changed file unless
// the frame has none, as in the seeds `stored-*`, whose contents also lie in the open.
void map_file(Bytes input) {
  try_head(input);
  // A real version's limit would spend the fuzzer's time on clearing memory.
  if (const auto small = map::decompress(input, 1 << 20); !small) return require_printable(small.error());
  const auto size = static_cast<uint32_t>(input.size());
  map::Head head{.version = map::Digest::of(input), .version_size = size};
  const auto read = [input](const std::string&, size_t) { return exact_copy(input); };
  try_version(map::VersionLoader{}.load(head, read).value());
  // As a patch against itself.
  head.base = head.version;
  head.base_size = size;
  if (const auto patched = map::VersionLoader{}.load(head, read)) try_version(*patched);
}

// The same past the hash and the compression.
void map_contents(Bytes input) {
  try_head(map::compress(input));
  try_version(exact_copy(input));
}

}  // namespace acmd::fuzz
