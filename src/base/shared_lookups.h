// One look-up for each distinct question, however many wait for it.
#pragma once

#include <absl/container/node_hash_map.h>

#include <functional>
#include <utility>
#include <vector>

#include "base/scheduler.h"
#include "base/waiters.h"

namespace acmd {

// `Work` is the state of one look-up. It lives from start() until finish(), and does not move meanwhile.
template <class Key, class Work, class Outcome>
class SharedLookups {
 public:
  // `on_deserted` is called from a timer once the last waiter of a look-up has gone. It may finish that one.
  SharedLookups(Scheduler& scheduler, std::function<void(const Key&, Work&)> on_deserted)
      : on_deserted_(std::move(on_deserted)), timer_(scheduler, [this] { report_deserted(); }) {}

  Work* find(const Key& key) {
    const auto found = lookups_.find(key);
    return found == lookups_.end() ? nullptr : &found->second.work;
  }
  const Work* find(const Key& key) const { return const_cast<SharedLookups*>(this)->find(key); }
  bool awaited(const Key& key) const {
    const auto found = lookups_.find(key);
    return found != lookups_.end() && !found->second.waiters.empty();
  }
  size_t size() const { return lookups_.size(); }

  // The look-up for this key. Where there is none, its Work is made from the arguments.
  Work& start(const Key& key, auto&&... arguments) {
    return lookups_.try_emplace(key, *this, key, std::forward<decltype(arguments)>(arguments)...)
        .first->second.work;
  }
  // The look-up must have been started. `done` only takes note: see Waiters.
  Ticket await(const Key& key, std::function<void(const Outcome&)> done) {
    return lookups_.at(key).waiters.add(std::move(done));
  }
  // Tells the present waiters, and goes on.
  void notify(const Key& key, const Outcome& outcome) { lookups_.at(key).waiters.notify(outcome); }
  // Tells the waiters, and then destroys the work. The key is free for a new look-up before they hear.
  void finish(const Key& key, const Outcome& outcome) {
    if (const auto node = lookups_.extract(key)) node.mapped().waiters.notify(outcome);
  }
  // Ends all look-ups, and calls no waiter.
  void clear() { lookups_.clear(); }

 private:
  struct Lookup {
    Lookup(SharedLookups& all, const Key& key, auto&&... arguments)
        : work(std::forward<decltype(arguments)>(arguments)...), waiters([&all, key] {
            all.deserted_.push_back(key);
            all.timer_.start_within({});
          }) {}

    Work work;
    Waiters<const Outcome&> waiters;
  };

  void report_deserted() {
    for (const Key& key : std::exchange(deserted_, {})) {
      if (Work* const work = find(key); work != nullptr && !awaited(key)) on_deserted_(key, *work);
    }
  }

  std::function<void(const Key&, Work&)> on_deserted_;
  std::vector<Key> deserted_;
  Timer timer_;
  absl::node_hash_map<Key, Lookup> lookups_;
};

}  // namespace acmd
