// The requests that hits have spared the SA. Renewals, audits and checks are paid from them, so they never
// make a host cost the SA more than it would with no daemon.
#pragma once

#include <algorithm>
#include <cstddef>

namespace acmd {

class Savings {
 public:
  static constexpr size_t kLimit = 65'536;

  void add() { requests_ = std::min(requests_ + 1, kLimit); }
  // Returns whether there were so many to spend, beyond those to `keep`.
  bool spend(size_t count = 1, size_t keep = 0) {
    if (requests_ < count + keep) return false;
    requests_ -= count;
    return true;
  }

 private:
  size_t requests_ = 0;
};

}  // namespace acmd
