#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/requester.h"
#include "setup/limits.h"

namespace acmd {

// How many questions each requester has open.
class QuestionQuota {
 public:
  explicit QuestionQuota(const ResolveLimits& limits) : limits_(limits) {}

  bool has_room(Requester requester) const {
    const size_t held = open(requester);
    return held < limits_.questions_per_requester &&
           (total_ < limits_.questions || held < limits_.questions_assured);
  }

  bool take(Requester requester) {
    if (!has_room(requester)) return false;
    ++open_[requester];
    ++total_;
    return true;
  }

  void give_back(Requester requester) {
    --total_;
    if (--open_[requester] == 0) open_.erase(requester);
  }

  size_t open(Requester requester) const {
    const auto found = open_.find(requester);
    return found == open_.end() ? 0 : found->second;
  }
  size_t total() const { return total_; }

  // Whether a shared look-up that waits in the holder's queue should move to that of a newcomer who wants it
  // too, so that the holder's flood does not delay the newcomer. The factor keeps equals from trading it.
  bool much_less_busy(Requester newcomer, Requester holder) const {
    return 2 * open(newcomer) < open(holder);
  }

 private:
  const ResolveLimits& limits_;
  absl::flat_hash_map<Requester, size_t> open_;
  size_t total_ = 0;
};

}  // namespace acmd
