// The head of a partition's map: the one file that changes. It names the current version, and vouches for it
// for a few seconds.
//
// What a host does, for each port and partition, when it has a question:
//
//  1. Unless it holds a Lease with time left, it fetches LOCATION/head_path(pkey), of at most kMaxHeadFile
//     bytes, and calls Head::parse() and then lease(). After a failure the map at that location is not used.
//  2. Unless it holds the version with the digest `head.version`, it gets that from a VersionLoader,
//     and calls Version::open(). A lease covers that version alone: the one before may hold what has just
//     been withdrawn. Where the version does not list the host's port, it is from another fabric or too
//     early, and the next location may do.
//  3. It answers with Version::find() until `lease.until`. The answer is a fact from `lease.since`, so
//     whatever the host has seen for itself after that outranks it. No answer never means "no path".
//
// The publisher renews the lease at least every second, except while the SM sweeps. Fetching one once the
// lease is half over keeps a busy host's questions from waiting.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "ib/port.h"
#include "map/format/envelope.h"

namespace acmd::map {

using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;
inline WallTime wall_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

inline constexpr size_t kMaxHeadFile = 4096;
// So many fit in it.
inline constexpr size_t kMostAbsent = 512;
// Of a version, both as a file and unpacked.
inline constexpr size_t kMaxVersionSize = 64 << 20;

// Together they make the promise: no answer is given 10 s after the SA had a better one.
inline constexpr Duration kLease = 8s;
inline constexpr Duration kMaxSkew = 2s;  // Between the clocks of the publisher and a host.

// Between two heads of a publisher that serves them itself. Hosts can date only those well enough to take
// them as evidence that a port is there.
inline constexpr Duration kServedInterval = 250ms;

// A century. Up to there, the sum or difference of two times fits in a Duration.
inline constexpr uint64_t kLongestUptimeUs = 3'155'760'000'000'000;

// "ffff", for either kind of member.
std::string partition_folder(PKey partition);
// "ffff/head".
std::string head_path(PKey partition);
// "ffff/DIGEST.map".
std::string file_path(PKey partition, const Digest& digest);

// On the host's own clock.
struct Lease {
  TimePoint since;  // The fabric agreed with the version at this time or later, whatever the skew.
  TimePoint until;
};

struct Head {
  static Result<Head> parse(Bytes file);
  std::vector<uint8_t> to_file() const;

  // Fails, saying why, where the head is withdrawn, too old, from the future, or from another partition,
  // fabric or SM than the port's. `wall` and `now` are the same moment.
  Result<Lease> lease(const PortInfo& port, PKey pkey, WallTime wall, TimePoint now) const;
  // The same with no wall clock, where `since` is the earliest that its `uptime` can have been.
  Result<Lease> lease(const PortInfo& port, PKey pkey, TimePoint since, TimePoint now) const;
  // The part of the first which needs no port: how old it is.
  Result<Duration> age(WallTime wall) const;

  bool operator==(const Head&) const = default;

  PKey partition;  // With the bit of a full member.
  uint64_t prefix = 0;
  Lid sm_lid;
  Guid sm_guid;   // Zero where the SA does not tell.
  WallTime seen;  // When the last poll began that found the fabric to agree with the version.
  Duration lifetime = kLease;
  bool withdrawn = false;  // By an operator. Such a head names no version.
  Digest version;
  uint32_t version_size = 0;
  // Where the size is not zero, the version's file is a patch against the contents of this one.
  Digest base;
  uint32_t base_size = 0;
  // A row is the paths from one source under one profile. Rows that lack some paths count in part.
  uint32_t rows = 0;
  uint32_t rows_wanted = 0;
  bool whole = false;
  bool random_sls = false;  // The SA picks among several SLs for a path, and the map has one of them.
  Duration uptime{};        // The moment of `seen`, by the publisher's steady clock.
  // At `shown_later` after that moment, the SA had every port of the version at that LID and in this
  // partition, but for those at the `absent` LIDs. The two are of use while the SM sweeps.
  bool shows_ports = false;
  Duration shown_later{};
  std::vector<Lid> absent;  // Sorted.
};

}  // namespace acmd::map
