#include "map/format/head.h"

#include <format_generated.h>

#include <algorithm>

namespace acmd::map {
namespace {

constexpr const char* kHeadIdentifier = "ACMH";
// In the year 2200. Up to there, a difference of two times fits in a Duration.
constexpr uint64_t kLatestMs = 7'258'118'400'000;

bool load_digest(const flatbuffers::Vector<uint8_t>* read, Digest& digest) {
  if (read == nullptr || read->size() != digest.bytes.size()) return false;
  std::copy_n(read->data(), digest.bytes.size(), digest.bytes.begin());
  return true;
}

}  // namespace

std::string partition_folder(PKey partition) { return fmt::format("{:04x}", partition.full().value); }
std::string head_path(PKey partition) { return partition_folder(partition) + "/head"; }
std::string file_path(PKey partition, const Digest& digest) {
  return fmt::format("{}/{}.map", partition_folder(partition), digest);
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
            .base_size = read.base_size(),
            .rows = read.rows(),
            .rows_wanted = read.rows_wanted(),
            .whole = read.whole(),
            .random_sls = read.random_sls(),
            .uptime = std::chrono::microseconds{std::min(read.uptime_us(), kLongestUptimeUs)},
            .shows_ports = read.shows_ports(),
            .shown_later = std::chrono::microseconds{read.shown_later_us()}};
  if (const auto* const lids = read.absent_lids()) {
    for (const uint16_t lid : *lids) head.absent.push_back({lid});
    std::sort(head.absent.begin(), head.absent.end());
  }
  if (!head.partition || !head.partition.is_full()) return fail("damaged: it names no partition");
  if (!load_digest(read.version(), head.version)) return fail("damaged: it names no version");
  if (head.base_size != 0 && !load_digest(read.base(), head.base)) return fail("damaged: it names no base");
  if (const uint32_t size = std::max(head.version_size, head.base_size); size > kMaxVersionSize) {
    return fail("its version has {} bytes, and the limit is {}", size, kMaxVersionSize);
  }
  return head;
}

std::vector<uint8_t> Head::to_file() const {
  flatbuffers::FlatBufferBuilder builder;
  const auto digest = builder.CreateVector(version.bytes.data(), version.bytes.size());
  const auto base_digest = builder.CreateVector(base.bytes.data(), base_size != 0 ? base.bytes.size() : 0);
  const auto absent_lids =
      builder.CreateVector<uint16_t>(absent.size(), [this](size_t i) { return absent[i].value; });
  builder.Finish(wire::CreateHead(builder, kFormat, partition.full().value, prefix, sm_lid.value,
                                  sm_guid.value, static_cast<uint64_t>(seen.time_since_epoch().count()),
                                  static_cast<uint32_t>(lifetime / 1ms), withdrawn, digest, version_size,
                                  rows, rows_wanted, whole, random_sls, base_digest, base_size,
                                  static_cast<uint64_t>(uptime / 1us), shows_ports,
                                  static_cast<uint32_t>(shown_later / 1us), absent_lids),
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
  return lease(port, pkey, now - *elapsed, now).map([](Lease exact) {
    return Lease{exact.since - kMaxSkew, exact.until};
  });
}

Result<Lease> Head::lease(const PortInfo& port, PKey pkey, TimePoint since, TimePoint now) const {
  if (withdrawn) return fail("it is withdrawn");
  if (since > now) return fail("it is dated {} ahead of its publisher's clock", human(since - now));
  if (now - since >= std::min(lifetime, kLease)) return fail("it is {} old", human(now - since));
  if (!partition.same_partition(pkey)) return fail("it is of the partition {}", partition);
  if (prefix != port.gid.prefix) return fail("it is of the subnet {:#018x}", prefix);
  if (sm_lid != port.sm_lid)
    return fail("it is from the SM at LID {}, and ours is at {}", sm_lid, port.sm_lid);
  return Lease{since, since + std::min(lifetime, kLease)};
}

}  // namespace acmd::map
