// Tells from the SM's record whether the SM is at work, and what it may have changed.
#pragma once

#include <optional>

#include "map/publisher/records.h"

namespace acmd::publisher {

struct PollResult {
  SaFeatures features;
  std::optional<SmRecord> sm;  // Empty where the SA refuses to tell.
};

enum class Activity : uint8_t {
  none,
  periodic,  // OpenSM's check that nothing has changed, or the start of something else.
  light,     // A few packets, as for one port's alias GUIDs.
  sweep,     // Anything may have changed.
  new_sm,
};

class ChangeDetector {
 public:
  explicit ChangeDetector(const Scheduler& scheduler) : scheduler_(scheduler) {}

  void set_fabric_size(size_t switches, size_t physical_ports);
  void note(const std::optional<SmRecord>& sm);
  // For what the record does not show.
  void suspect(Activity activity) { pending_ = std::max(pending_, activity); }

  // Whether the SM sent anything between the last two polls.
  bool sm_at_work() const { return burst_ != 0; }
  // All since the last call.
  Activity take_activity();

  // OpenSM loads its policy file late in each sweep of the whole fabric.
  void await_whole_sweep();
  bool whole_sweep_ended() const { return swept_whole_ && !sm_at_work(); }

 private:
  const Scheduler& scheduler_;
  std::optional<SmRecord> sm_;
  size_t switches_ = 0;
  size_t physical_ports_ = 1;
  uint64_t burst_ = 0;  // Packets since the SM was last seen at rest.
  uint64_t burst_at_mark_ = 0;
  bool swept_whole_ = false;
  TimePoint last_sweep_;
  Activity pending_ = Activity::new_sm;
};

}  // namespace acmd::publisher
