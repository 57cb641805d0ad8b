// Serves the control socket: connections, framing, permissions and pacing. Its commands are added from
// outside.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/counters.h"
#include "base/log.h"
#include "control/call.h"
#include "control/work_share.h"
#include "io/listener.h"

namespace acmd {

enum class ControlDrop : uint8_t { malformed, denied, too_many_connections };
constexpr auto names(ControlDrop) {
  return std::to_array<std::string_view>(
      {"control_malformed", "control_denied", "control_too_many_connections"});
}

class ControlService {
 public:
  static constexpr size_t kMaxConnectionsPerUser = 64;

  ControlService(EventLoop& loop, Log& log);
  ~ControlService();

  void add(std::string command, ControlAccess access, ControlHandler handler);
  // Takes over a connection, and answers its requests one after the other.
  void serve(Connection connection);

  const Counters<ControlDrop>& drops() const { return drops_; }

 private:
  class Session;
  struct Entry {
    ControlAccess access;
    ControlHandler handler;
  };

  size_t live_connections_of(Requester user);

  EventLoop& loop_;
  Log& log_;
  std::map<std::string, Entry> commands_;
  std::map<Requester, WorkShare> shares_;
  Counters<ControlDrop> drops_;
  std::list<Session> sessions_;
};

}  // namespace acmd
