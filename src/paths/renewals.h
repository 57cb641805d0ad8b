// Paths that were used late in their lease. Hosts that started a job together find their paths old together,
// so each host spreads its renewals at random over the time that is left.
#pragma once

#include <absl/container/node_hash_set.h>

#include <functional>
#include <map>
#include <utility>

#include "base/spaced_timer.h"
#include "paths/sources/path_key.h"

namespace acmd {

class Renewals {
 public:
  // Further paths are confirmed when they are next used.
  static constexpr size_t kLimit = 65'536;

  Renewals(Scheduler& scheduler, std::function<void(const PathQuery&)> renew)
      : scheduler_(scheduler), renew_(std::move(renew)), timer_(scheduler, [this] { renew_next(); }) {}

  bool planned(const PathQuery& query) const { return due_.contains(query); }
  void add(const PathQuery& query, TimePoint by) {
    if (due_.size() >= kLimit || planned(query)) return;
    by_time_.emplace(by, &*due_.insert(query).first);
    schedule();
  }

  void clear() {
    by_time_.clear();
    due_ = {};
    timer_.stop();
  }

  size_t size() const { return due_.size(); }

 private:
  void schedule() {
    timer_.request(std::max(by_time_.begin()->first - scheduler_.now(), Duration::zero()) /
                   std::ssize(by_time_));
  }

  void renew_next() {
    const auto next = due_.extract(*by_time_.extract(by_time_.begin()).mapped());
    by_time_.empty() ? clear() : schedule();
    renew_(next.value());
  }

  Scheduler& scheduler_;
  std::function<void(const PathQuery&)> renew_;
  absl::node_hash_set<PathQuery> due_;
  std::multimap<TimePoint, const PathQuery*> by_time_;
  SpacedTimer timer_;
};

}  // namespace acmd
