// The requests "clients", "pending" and "history". A user sees only their own processes and questions.
#pragma once

#include <deque>
#include <string>

#include "base/log.h"
#include "control/call.h"

namespace acmd {

class Resolver;

class ActivityCalls {
 public:
  static constexpr size_t kMaxEvents = 256;
  static constexpr size_t kMaxPendingShown = 1024;

  ActivityCalls(const Scheduler& scheduler, Log& log, Resolver& resolver);
  ActivityCalls(const ActivityCalls&) = delete;
  ActivityCalls& operator=(const ActivityCalls&) = delete;
  ~ActivityCalls();

  void clients(ControlCall& call) const;
  void pending(ControlCall& call) const;
  void history(ControlCall& call) const;

 private:
  struct Event {
    TimePoint when;
    Severity severity;
    std::string message;
    std::optional<Requester> owner;
  };

  const Scheduler& scheduler_;
  Log& log_;
  Resolver& resolver_;
  std::deque<Event> events_;  // Of the fabric, oldest first.
};

}  // namespace acmd
