#pragma once

#include <utility>
#include <vector>

#include "base/ticket.h"

namespace acmd {

// All who wait for one outcome. Their callbacks only take note of it, so the caller may be in the middle of
// any change.
template <class... Args>
class Waiters {
 public:
  Ticket add(typename Callback<Args...>::Function function) {
    if (callbacks_.size() == callbacks_.capacity()) {
      std::erase_if(callbacks_, [](const auto& callback) { return !callback.wanted(); });
    }
    return callbacks_.emplace_back().bind(std::move(function));
  }

  void notify(Args... args) {
    for (const auto& callback : std::exchange(callbacks_, {})) callback(args...);
  }

 private:
  std::vector<Callback<Args...>> callbacks_;
};

}  // namespace acmd
