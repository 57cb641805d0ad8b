// One simulated host: its ports, its IP stack, and the real resolver.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/resolver.h"
#include "tests/sim/cluster/kernel.h"
#include "tests/sim/cluster/sa.h"

namespace acmd::sim {

// A name or an IP address.
Address address(std::string_view text);
inline Question to(const Address& destination) {
  return {.destination = destination, .requester = Requester::user(1000)};
}
inline Question to(std::string_view destination) { return to(address(destination)); }
inline Question to(Gid destination) { return to(Address{destination}); }
inline Question to(Lid destination) { return to(Address{destination}); }

// A question that a client has put. Dropping it is the client's going away.
class Asked {
 public:
  bool done() const { return state_->answer.has_value(); }
  // Both let time pass until the answer has come, and throw if it does not within ten minutes.
  const Answer& answer() const;
  Duration took() const;

 private:
  friend class Host;
  struct State {
    Scheduler& scheduler;
    TimePoint asked;
    TimePoint answered;
    std::optional<Answer> answer;
    Ticket ticket;
  };

  std::unique_ptr<State> state_;
};

class Host final : private Fabric {
 public:
  // It has no port yet, and runs no daemon.
  Host(Scheduler& scheduler, Subnet& subnet, Sa& sa, ResolverConfig first_config);

  // The daemon.

  void start();
  // Lets time pass until the daemon has shut down.
  void stop();
  void crash() { resolver_.reset(); }
  bool running() const { return resolver_ != nullptr; }
  Resolver& resolver() { return *resolver_; }
  // Makes the daemon follow `config`.
  void reload() { resolver_->configure(config); }

  // Its clients.

  Asked ask(const Question& question);
  Asked ask(std::string_view destination) { return ask(to(destination)); }
  Answer resolve(const Question& question) { return ask(question).answer(); }
  Answer resolve(std::string_view destination) { return resolve(to(destination)); }
  MultipathAnswer find_paths(MultipathQuestion question);

  // Its hardware. Each call raises the event that hardware would.

  // The port is down at first.
  Port& add_port(PortInfo info);
  void remove_device(std::string_view device);
  Port& port(size_t index = 0) { return *ports_.at(index); }
  Gid gid() { return port().info.gid; }
  Lid lid() { return port().info.lid; }
  void plug(size_t index = 0) { sa_.bring_up(port(index)); }
  void unplug(size_t index = 0) { sa_.take_down(port(index)); }
  void move_lid();
  void change_gid();
  void set_pkeys(std::vector<PKey> pkeys);
  void notice(PortEvent event, size_t index = 0) { port(index).on_event(event); }

  // Its IP addresses. Those that differ only in their last two bytes are on one link.

  void add_ip(const Address& ip, size_t index = 0, PKey pkey = kDefaultPKey);
  void remove_ip(const Address& ip);

  // What it did.

  uint64_t count(Activity what) { return resolver_->stats().activity[what]; }
  uint64_t count(ResolveDrop what) { return resolver_->stats().drops[what]; }
  SaClient& sa_client() { return *resolver_->sa_client(port().info.id); }
  // How many lines of the log hold `text`.
  size_t logged(std::string_view text) const;
  const std::vector<std::string>& warnings() const { return warnings_; }
  void clear_log() { lines_ = warnings_ = {}; }

  ResolverConfig config;
  Kernel kernel;
  Duration event_delay{};   // The daemon learns of each port event within this.
  bool links_fail = false;  // No queue pair and no link to the SA can be opened.

 private:
  Result<std::unique_ptr<SaLink>> open_sa_link(const PortId& id, SaLink::Receiver receiver) override;
  Result<std::unique_ptr<ProbeLink>> open_probe_link(const PortId& id, ProbeLink::Receiver receiver) override;
  Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId& id, const PeerLink::Settings& settings,
                                                   PeerLink::Receiver receiver) override;

  Port* find_port(const PortId& id);
  void publish_ips();
  void write_log(Severity severity, std::string_view line);

  Scheduler& scheduler_;
  Subnet& subnet_;
  Sa& sa_;
  std::vector<Port*> ports_;
  std::vector<std::string> lines_;
  std::vector<std::string> warnings_;
  Log log_;
  std::unique_ptr<Resolver> resolver_;
};

// Runs timers until `condition` holds, but for no longer than `limit`.
bool run_until(Scheduler& scheduler, const std::function<bool()>& condition, Duration limit = 10min);

}  // namespace acmd::sim
