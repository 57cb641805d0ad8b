#include "map/format/head.h"

#include <format_generated.h>

#include <algorithm>

namespace acmd::map {
namespace {

constexpr const char* kHeadIdentifier = "ACMH";
// In the year 2200. Up to there, a difference of two times fits in a Duration.
constexpr uint64_t kLatestMs = 7'258'118'400'000;

}  // namespace

std::string partition_folder(PKey partition) { return fmt::format("{:04x}", partition.full().value); }
std::string head_path(PKey partition) { return partition_folder(partition) + "/head"; }
std::string Head::version_path() const {
  return fmt::format("{}/{}.map", partition_folder(partition), version);
}

Result<Head> Head::parse(Bytes file) {
  if (file.size() > kMaxHeadFile) return fail("longer than the {} bytes that a head may have", kMaxHeadFile);
  const auto contents = decompress(file, kMaxHeadFile);
  if (!contents) return tl::unexpected(contents.error());
  flatbuffers::Verifier verifier{contents->data(), contents->size()};
  if (!verifier.VerifyBuffer<wire::Head>(kHeadIdentifier)) return fail("not the head of a fabric map");
  const wire::Head& read = *flatbuffers::GetRoot<wire::Head>(contents->data());
  if (const auto known = check_format(read.format()); !known) return tl::unexpected(known.error());

  Head head{.partition = {read.partition()},
            .prefix = read.prefix(),
            .sm_lid = {read.sm_lid()},
            .sm_guid = {read.sm_guid()},
            .seen = WallTime{std::chrono::milliseconds{std::min(read.seen_ms(), kLatestMs)}},
            .lifetime = std::chrono::milliseconds{read.lease_ms()},
            .withdrawn = read.withdrawn(),
            .version_size = read.version_size(),
            .rows = read.rows(),
            .rows_wanted = read.rows_wanted(),
            .whole = read.whole(),
            .random_sls = read.random_sls()};
  if (!head.partition || !head.partition.is_full()) return fail("damaged: it names no partition");
  if (read.version() == nullptr || read.version()->size() != head.version.bytes.size()) {
    return fail("damaged: it names no version");
  }
  std::copy_n(read.version()->data(), head.version.bytes.size(), head.version.bytes.begin());
  if (head.version_size > kMaxVersionSize) {
    return fail("its version has {} bytes, and the limit is {}", head.version_size, kMaxVersionSize);
  }
  return head;
}

std::vector<uint8_t> Head::to_file() const {
  flatbuffers::FlatBufferBuilder builder;
  const auto digest = builder.CreateVector(version.bytes.data(), version.bytes.size());
  builder.Finish(wire::CreateHead(builder, kFormat, partition.full().value, prefix, sm_lid.value,
                                  sm_guid.value, static_cast<uint64_t>(seen.time_since_epoch().count()),
                                  static_cast<uint32_t>(lifetime / 1ms), withdrawn, digest, version_size,
                                  rows, rows_wanted, whole, random_sls),
                 kHeadIdentifier);
  return compress({builder.GetBufferPointer(), builder.GetSize()});
}

Result<Duration> Head::age(WallTime wall) const {
  if (withdrawn) return fail("it is withdrawn");
  const Duration elapsed = wall - seen;
  if (elapsed < -kMaxSkew) return fail("it is dated {} in the future; check the clocks", human(-elapsed));
  if (elapsed >= std::min(lifetime, kLease)) return fail("it is {} old", human(elapsed));
  return std::max(elapsed, Duration{});
}

Result<Lease> Head::lease(const PortInfo& port, PKey pkey, WallTime wall, TimePoint now) const {
  const auto elapsed = age(wall);
  if (!elapsed) return tl::unexpected(elapsed.error());
  if (!partition.same_partition(pkey)) return fail("it is of the partition {}", partition);
  if (prefix != port.gid.prefix) return fail("it is of the subnet {:#018x}", prefix);
  if (sm_lid != port.sm_lid)
    return fail("it is from the SM at LID {}, and ours is at {}", sm_lid, port.sm_lid);
  return Lease{.since = now - *elapsed - kMaxSkew, .until = now - *elapsed + std::min(lifetime, kLease)};
}

Result<std::vector<uint8_t>> Head::unpack(Bytes file) const {
  if (file.size() != version_size) return fail("it has {} bytes in place of {}", file.size(), version_size);
  if (Digest::of(file) != version) return fail("damaged: its hash is not the one in its name");
  return decompress(file, kMaxVersionSize);
}

}  // namespace acmd::map
