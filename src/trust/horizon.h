// An event marks no entry. It moves a horizon, and facts from before that are not trusted.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <compare>
#include <functional>
#include <vector>

#include "base/time.h"

namespace acmd {

class Horizon {
 public:
  Horizon() = default;
  explicit Horizon(TimePoint at) : at_(at) {}

  // It never moves back.
  void move_to(TimePoint at) { at_ = std::max(at_, at); }
  // A question that is sent at the moment of an event sees what the event has left.
  bool hides(TimePoint as_of) const { return as_of < at_; }
  TimePoint at() const { return at_; }
  auto operator<=>(const Horizon&) const = default;

 private:
  TimePoint at_ = TimePoint::min();  // A file can be older than the clock.
};

// Drops the older half of a table whose values have a time, and returns a horizon that covers all that went.
template <class Table>
Horizon fold_older_half(Table& table, auto&& time_of) {
  std::vector<TimePoint> times;
  times.reserve(table.size());
  for (const auto& [key, value] : table) times.push_back(time_of(value));
  const auto median = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, median);
  absl::erase_if(table, [&](const auto& entry) { return time_of(entry.second) <= *median; });
  return Horizon{*median};
}

// A horizon for each key. They outlive the entries of any cache: past the limit, the oldest count for all
// keys.
template <class Key>
class Horizons {
 public:
  static constexpr size_t kLimit = 65'536;

  void move(const Key& key, TimePoint at) {
    if (by_key_.size() >= kLimit) move_all(fold_older_half(by_key_, std::mem_fn(&Horizon::at)).at());
    by_key_[key].move_to(at);
  }
  void move_all(TimePoint at) { all_.move_to(at); }

  Horizon of(const Key& key) const {
    if (by_key_.empty()) return all_;
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? all_ : std::max(all_, found->second);
  }

 private:
  Horizon all_;
  absl::flat_hash_map<Key, Horizon> by_key_;
};

}  // namespace acmd
