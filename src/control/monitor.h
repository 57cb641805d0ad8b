// The request "monitor": what the log hears, as it happens.
#pragma once

#include <set>

#include "base/counters.h"
#include "base/log.h"
#include "control/call.h"

namespace acmd {

constexpr auto names(Topic) {
  return std::to_array<std::string_view>({"miss", "failure", "fabric", "daemon"});
}

// Since the Unix epoch.
Duration wall_time();
Json event_json(Duration time, std::string_view topic, Severity severity, std::string_view message);

enum class MonitorDrop : uint8_t { slow_reader };
constexpr auto names(MonitorDrop) { return std::to_array<std::string_view>({"monitor_slow_reader"}); }

// It watches the log only while somebody watches it.
class Monitor {
 public:
  // For each reader, beyond what its socket holds. Later events are lost until it has caught up.
  static constexpr size_t kMaxQueuedEvents = 2048;

  explicit Monitor(Log& log) : log_(log) {}

  void watch(ControlCall& call);
  const Counters<MonitorDrop>& drops() const { return drops_; }

 private:
  class Reader;

  Log& log_;
  std::set<Reader*> readers_;
  Counters<MonitorDrop> drops_;
};

}  // namespace acmd
