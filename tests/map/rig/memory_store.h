// A map's files in memory, read back as a host would.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/scheduler.h"
#include "map/format/version.h"
#include "map/format/version_loader.h"
#include "map/publisher/map_store.h"

namespace acmd::sim {

inline map::WallTime wall_time(const Scheduler& scheduler) {
  return map::WallTime{std::chrono::floor<std::chrono::milliseconds>(scheduler.now().time_since_epoch())};
}

class MemoryStore final : public publisher::MapStore {
 public:
  struct Partition {
    map::Head head;
    std::vector<uint8_t> head_file;
    std::vector<uint8_t> contents;
    std::optional<map::Version> version;
  };

  Result<> put(const map::Head& head, publisher::VersionFiles files) override;

  const std::map<PKey, Partition>& partitions() const { return partitions_; }
  const map::Head& head(PKey partition = kDefaultPKey) const { return partitions_.at(partition).head; }
  // What the current version says, however old its head is.
  std::optional<PathRecord> find(const map::Question& question) const;
  // Lets time pass until a head is from after now, and each such head is whole. Throws if that takes an hour.
  void await_whole(Scheduler& scheduler) const;

  std::function<bool()> refuses;
  std::function<void(const Partition&)> on_head;
  // What a host has fetched that takes each version.
  size_t bytes_fetched = 0;

 private:
  std::map<PKey, Partition> partitions_;
  map::VersionLoader loader_;
};

}  // namespace acmd::sim
