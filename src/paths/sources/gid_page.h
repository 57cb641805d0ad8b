// One page of a listing: the lowest GIDs after a given one, from tables that keep no order.
#pragma once

#include <algorithm>
#include <vector>

#include "ib/ids.h"

namespace acmd {

class GidPage {
 public:
  static constexpr size_t kSize = 4096;

  explicit GidPage(Gid after) : after_(after) {}

  // A GID may come more than once.
  void offer(Gid gid) {
    if (gid <= after_ || gid > highest_) return;
    gids_.push_back(gid);
    if (gids_.size() == 2 * kSize) trim();
  }

  // In order, and each once.
  std::vector<Gid> take() && {
    if (gids_.size() > kSize) trim();
    std::sort(gids_.begin(), gids_.end());
    gids_.erase(std::unique(gids_.begin(), gids_.end()), gids_.end());
    return std::move(gids_);
  }

 private:
  void trim() {
    std::nth_element(gids_.begin(), gids_.begin() + (kSize - 1), gids_.end());
    gids_.resize(kSize);
    highest_ = gids_.back();
  }

  Gid after_;
  Gid highest_{UINT64_MAX, {UINT64_MAX}};
  std::vector<Gid> gids_;
};

}  // namespace acmd
