#include "tests/sim/cluster/wire.h"

#include <algorithm>
#include <utility>

namespace acmd::sim {

bool Wire::chance(double probability) {
  return probability > 0 && static_cast<double>(scheduler_.random() >> 11) < probability * 0x1p53;
}

void Wire::after(Duration delay, std::function<void()> action) {
  events_.push_back({now() + delay, ++events_made_, std::move(action)});
  std::push_heap(events_.begin(), events_.end());
  timer_.start_within(delay);
}

Fate Wire::carry(const Faults& faults, std::function<void()> arrive, Duration delay) {
  if (chance(faults.loss)) return {.lost = true};
  const bool doubled = chance(faults.duplicates);
  if (doubled) after(delay + kLatency + scheduler_.jitter(faults.delay), arrive);
  const Duration held = scheduler_.jitter(faults.delay);
  after(delay + kLatency + held, std::move(arrive));
  return {.doubled = doubled, .held = held};
}

void Wire::pass(Duration duration) {
  if (!daemons_hang_) return scheduler_.advance(duration);
  const TimePoint end = now() + duration;
  while (!events_.empty() && events_.front().due <= end) {
    scheduler_.set_now(events_.front().due);
    run_first();
  }
  scheduler_.set_now(end);
}

void Wire::wake_daemons() {
  daemons_hang_ = false;
  for (const auto& read : std::exchange(unread_, {})) read();
}

void Wire::run_first() {
  std::pop_heap(events_.begin(), events_.end());
  const std::function<void()> action = std::move(events_.back().action);
  events_.pop_back();
  events_.empty() ? timer_.stop() : timer_.start(events_.front().due - now());
  action();
}

}  // namespace acmd::sim
