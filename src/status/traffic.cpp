#include "status/traffic.h"

#include <algorithm>
#include <utility>

namespace acmd {

void SlowQuestions::add(const Entry& entry) {
  if (entry.wait < kSlow) return;
  std::erase_if(entries_, [&](const Entry& old) { return entry.ended - old.ended >= kMemory; });
  // All ranks of a host ask for the same destination, and should take one place.
  auto replaced = std::ranges::find_if(entries_, [&](const Entry& old) {
    return old.owner == entry.owner && old.destination == entry.destination;
  });
  if (replaced == entries_.end()) {
    if (entries_.size() < kMaxKept) return entries_.push_back(entry);
    replaced = std::ranges::min_element(entries_, {}, &Entry::wait);
  }
  if (replaced->wait < entry.wait) *replaced = entry;
}

std::vector<SlowQuestions::Entry> SlowQuestions::list(TimePoint now) const {
  std::vector<Entry> recent = entries_;
  std::erase_if(recent, [&](const Entry& old) { return now - old.ended >= kMemory; });
  std::ranges::sort(recent, std::greater{}, &Entry::wait);
  return recent;
}

void ServiceIdSpread::add(uint64_t service_id, const PathRecord& path, TimePoint now) {
  if (last_.size() == kMaxDestinations && !last_.contains(path.dgid.guid)) last_.erase(last_.begin());
  const auto [slot, first] = last_.try_emplace(path.dgid.guid, Last{service_id, path});
  const Last before = std::exchange(slot->second, {service_id, path});
  const PathRecord& known = before.path;
  if (first || before.service_id == service_id || known.sgid != path.sgid || known.pkey != path.pkey) return;
  if (known.sl != path.sl || known.mtu != path.mtu || known.rate != path.rate) {
    policy_seen_ = true;
    return;
  }
  if (now - std::exchange(last_alike_, now) >= kMemory) ids_.clear();
  if (ids_.size() < kManyIds) ids_.insert(service_id);
  if (defeats_cache(now)) ++needless_;
}

}  // namespace acmd
