// What the recent answers show to an operator: long waits, the time saved, and QoS that defeats the cache.
// Nothing here affects an answer.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <vector>

#include "base/requester.h"
#include "base/time.h"
#include "ib/address.h"
#include "ib/path.h"

namespace acmd {

// The questions of the last minutes that have waited longest for their paths.
class SlowQuestions {
 public:
  static constexpr Duration kSlow = 100ms;
  static constexpr Duration kMemory = 10min;
  static constexpr size_t kMaxKept = 64;

  struct Entry {
    Requester owner;
    Address destination;
    Duration wait{};
    TimePoint ended;
  };

  void add(const Entry& entry);
  // The slowest first.
  std::vector<Entry> list(TimePoint now) const;

 private:
  std::vector<Entry> entries_;
};

// Under QoS each service ID needs an SA query of its own, and rdma_cm makes one of each port number. This
// notices where many of them get the same path, which the option qos_service_ids would let them share.
class ServiceIdSpread {
 public:
  static constexpr size_t kManyIds = 32;
  static constexpr Duration kMemory = 1h;

  // The SA has given this path for that service ID.
  void add(uint64_t service_id, const PathRecord& path, TimePoint now);
  bool defeats_cache(TimePoint now) const { return ids_.size() == kManyIds && now - last_alike_ < kMemory; }
  // Whether some service ID did get another path.
  bool policy_seen() const { return policy_seen_; }
  // The queries that brought a known path again, while defeats_cache().
  uint64_t needless_queries() const { return needless_; }

 private:
  static constexpr size_t kMaxDestinations = 256;

  struct Last {
    uint64_t service_id = 0;
    PathRecord path;
  };

  absl::flat_hash_map<Guid, Last> last_;
  absl::flat_hash_set<uint64_t> ids_;
  TimePoint last_alike_;
  bool policy_seen_ = false;
  uint64_t needless_ = 0;
};

}  // namespace acmd
