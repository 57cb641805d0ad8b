#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "base/requester.h"
#include "setup/limits.h"

namespace acmd {

// How many questions each requester has open.
class QuestionQuota {
  struct GiveBack {
    void operator()(QuestionQuota* quota) const {
      --quota->total_;
      if (--quota->open_[requester] == 0) quota->open_.erase(requester);
    }

    Requester requester;
  };

 public:
  // One open question, for as long as it is held. It must not outlive the quota.
  using Seat = std::unique_ptr<QuestionQuota, GiveBack>;

  explicit QuestionQuota(const ResolveLimits& limits) : limits_(limits) {}

  bool has_room(Requester requester) const {
    const size_t held = open(requester);
    return held < limits_.questions_per_requester &&
           (total_ < limits_.questions || held < limits_.questions_assured);
  }

  // Empty where there is no room.
  Seat take(Requester requester) {
    if (!has_room(requester)) return {nullptr, {}};
    ++open_[requester];
    ++total_;
    return {this, {requester}};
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
