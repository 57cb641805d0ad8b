// The one port through which acmd-map asks the SA, and the loop that serves it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "apps/acmd-map/commands.h"
#include "fabric/adapters.h"
#include "io/event_loop.h"
#include "port/port.h"

namespace acmd::publisher {

// Zero where no file is named.
Result<uint64_t> read_sa_key(const std::string& path);

class PublisherPort : private Fabric {
 public:
  struct Hooks {
    std::function<void()> on_port;  // port() has become usable, or is about to go.
    std::function<void(PortEvent)> on_change;
    std::function<void()> on_trap;
  };

  // Of the SM on this port.
  enum class Sm : uint8_t { none, standby, master };

  PublisherPort(std::string port_name, uint64_t sa_key);

  void start(Hooks hooks);
  EventLoop& loop() { return loop_; }
  Log& log() { return log_; }
  // Null until a port of that name has been active.
  Port* port() { return usable_ ? &port_.value() : nullptr; }
  // "no InfiniBand port is active".
  std::string why_no_port() const;
  // Until it first wants them, the port sends the SA nothing by itself.
  void want_traps(bool wanted);
  void set_sa_key(uint64_t key) { sa_key_ = key; }
  // No event tells of an SM's start, so call it often. Unless a port is named, it moves to one that has an
  // SM.
  Sm follow_sm();

 private:
  Result<std::unique_ptr<SaLink>> open_sa_link(const PortId& port, SaLink::Receiver receiver) override;
  Result<std::unique_ptr<ProbeLink>> open_probe_link(const PortId& port,
                                                     ProbeLink::Receiver receiver) override;
  Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId& port, const PeerLink::Settings& settings,
                                                   PeerLink::Receiver receiver) override;
  void update(const PortInfo& info, PortEvent event);
  void remove(std::string_view device);
  void drop_port();

  std::string port_name_;
  bool named_ = !port_name_.empty();
  std::map<PortId, PortInfo> ports_;
  std::set<PortId> with_sm_;  // One that has stopped is likely to come back.
  bool rejoin_due_ = false;
  uint64_t sa_key_;
  Hooks hooks_;
  EventLoop loop_;
  Log log_;
  Environment env_;
  Adapters adapters_;
  std::optional<Port> port_;
  bool usable_ = false;
};

}  // namespace acmd::publisher
