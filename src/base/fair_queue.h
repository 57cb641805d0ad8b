#pragma once

#include <cassert>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "base/requester.h"

namespace acmd {

// First in, first out for each requester, and the requesters in turn: a flood delays only its sender.
template <class T>
class FairQueue {
 public:
  // An item's place in the queue, good until that item is popped or erased.
  struct Place {
    Requester requester;
    typename std::list<T>::iterator item;
  };

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  Place push(Requester requester, T item) {
    auto& lane = lanes_[requester];
    ++size_;
    return {requester, lane.insert(lane.end(), std::move(item))};
  }

  T pop() {
    return *pop_if([](Requester) { return true; });  // NOLINT(bugprone-unchecked-optional-access)
  }

  // Passes over the requesters for which may_go(requester) is false.
  std::optional<T> pop_if(auto&& may_go) {
    auto lane = lanes_.upper_bound(last_served_);
    for (size_t i = 0; i < lanes_.size(); ++i, ++lane) {
      if (lane == lanes_.end()) lane = lanes_.begin();
      if (!may_go(lane->first)) continue;
      last_served_ = lane->first;
      T item = std::move(lane->second.front());
      erase({lane->first, lane->second.begin()});
      return item;
    }
    return std::nullopt;
  }

  void erase(Place place) {
    const auto lane = lanes_.find(place.requester);
    assert(lane != lanes_.end());
    lane->second.erase(place.item);
    if (lane->second.empty()) lanes_.erase(lane);
    --size_;
  }

 private:
  std::map<Requester, std::list<T>> lanes_;
  Requester last_served_;
  size_t size_ = 0;
};

}  // namespace acmd
