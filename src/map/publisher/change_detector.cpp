#include "map/publisher/change_detector.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// A sweep that waits for a dead node pauses, and may then end with a few packets.
constexpr Duration kLongestPause = 2s;

}  // namespace

void ChangeDetector::set_fabric_size(size_t switches, size_t physical_ports) {
  switches_ = switches;
  physical_ports_ = std::max<size_t>(physical_ports, 1);
}

// OpenSM's periodic check takes a packet for each switch, and a sweep at least one for each physical port.
void ChangeDetector::note(const std::optional<SmRecord>& sm) {
  const std::optional<SmRecord> before = std::exchange(sm_, sm);
  if (!before || !sm_) {
    burst_ = burst_at_mark_ = 0;
    return suspect(Activity::sweep);
  }
  const uint32_t packets = sm_->activity - before->activity;
  if (sm_->guid != before->guid || packets > INT32_MAX) {
    burst_ = 1;
    burst_at_mark_ = 0;
    swept_whole_ = true;
    return suspect(Activity::new_sm);
  }
  if (packets == 0) {
    const bool periodic = burst_ == 0 || burst_ == switches_;
    if (!periodic)
      suspect(scheduler_.now() - last_sweep_ < kLongestPause ? Activity::sweep : Activity::light);
    burst_ = burst_at_mark_ = 0;
    return;
  }
  burst_ += packets;
  if (burst_ <= 2 * switches_) return suspect(Activity::periodic);
  last_sweep_ = scheduler_.now();
  if (burst_ - burst_at_mark_ >= physical_ports_) swept_whole_ = true;
  suspect(Activity::sweep);
}

void ChangeDetector::await_whole_sweep() {
  burst_at_mark_ = burst_;
  swept_whole_ = false;
}

Activity ChangeDetector::take_activity() { return std::exchange(pending_, Activity::none); }

}  // namespace acmd::publisher
