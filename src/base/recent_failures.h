#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>

#include "base/time.h"

namespace acmd {

// Remembers failures for a moment, so that a client that retries in a loop costs the fabric nothing.
template <class Key, class Value, int Seconds = 2>
class RecentFailures {
 public:
  static constexpr Duration kMemory = std::chrono::seconds{Seconds};
  static constexpr size_t kLimit = 1024;

  void add(const Key& key, const Value& value, TimePoint now) {
    if (entries_.size() >= kLimit || now >= last_expiry_) entries_.clear();
    last_expiry_ = now + kMemory;
    entries_.insert_or_assign(key, Entry{value, last_expiry_});
  }

  std::optional<Value> find(const Key& key, TimePoint now) const {
    if (now >= last_expiry_) return std::nullopt;
    const auto found = entries_.find(key);
    if (found == entries_.end() || now >= found->second.expiry) return std::nullopt;
    return found->second.value;
  }

  void erase(const Key& key) { entries_.erase(key); }
  void erase_if(TimePoint now, auto&& matches) {
    if (now < last_expiry_) absl::erase_if(entries_, [&](const auto& entry) { return matches(entry.first); });
  }
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Value value;
    TimePoint expiry;
  };

  absl::flat_hash_map<Key, Entry> entries_;
  TimePoint last_expiry_;
};

}  // namespace acmd
