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
    auto& queue = queues_[requester];
    ++size_;
    return {requester, queue.insert(queue.end(), std::move(item))};
  }

  T pop() {
    return *pop_if([](Requester) { return true; });  // NOLINT(bugprone-unchecked-optional-access)
  }

  // Passes over the requesters for which may_go(requester) is false.
  std::optional<T> pop_if(auto&& may_go) {
    auto queue = queues_.upper_bound(last_served_);
    for (size_t i = 0; i < queues_.size(); ++i, ++queue) {
      if (queue == queues_.end()) queue = queues_.begin();
      if (!may_go(queue->first)) continue;
      last_served_ = queue->first;
      T item = std::move(queue->second.front());
      erase({queue->first, queue->second.begin()});
      return item;
    }
    return std::nullopt;
  }

  void erase(Place place) {
    const auto queue = queues_.find(place.requester);
    assert(queue != queues_.end());
    queue->second.erase(place.item);
    if (queue->second.empty()) queues_.erase(queue);
    --size_;
  }

 private:
  std::map<Requester, std::list<T>> queues_;
  Requester last_served_;
  size_t size_ = 0;
};

}  // namespace acmd
