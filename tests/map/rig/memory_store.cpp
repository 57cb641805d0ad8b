#include "tests/map/rig/memory_store.h"

#include <algorithm>
#include <stdexcept>

namespace acmd::sim {

Result<> MemoryStore::put(const map::Head& head, publisher::VersionFiles files) {
  if (refuses && refuses()) return fail("the disk is full");
  Partition& held = partitions_[head.partition];
  if (held.head.version != head.version) {
    held.contents = loader_
                        .load(head,
                              [&](const std::string& path, size_t size) {
                                const Bytes file = path == map::file_path(head.partition, head.version)
                                                       ? files.version
                                                       : files.base;
                                bytes_fetched += size;
                                return std::vector<uint8_t>(file.begin(), file.end());
                              })
                        .value();
    held.version = map::Version::open(held.contents, head).value();
  }
  held.head = head;
  held.head_file = head.to_file();
  if (on_head) on_head(held);
  return {};
}

std::optional<PathRecord> MemoryStore::find(const map::Question& question) const {
  const auto found = partitions_.find(question.pkey.full());
  return found == partitions_.end() ? std::nullopt : found->second.version.value().find(question);
}

void MemoryStore::await_whole(Scheduler& scheduler) const {
  const auto fresh = [since = wall_time(scheduler)](const auto& each) {
    return each.second.head.seen > since;
  };
  const auto lacking = [&](const auto& each) { return fresh(each) && !each.second.head.whole; };
  const TimePoint limit = scheduler.now() + 1h;
  while (std::ranges::none_of(partitions_, fresh) || std::ranges::any_of(partitions_, lacking)) {
    if (!scheduler.run_next(limit)) throw std::runtime_error{"the map never became whole"};
  }
}

}  // namespace acmd::sim
