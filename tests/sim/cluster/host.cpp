#include "tests/sim/cluster/host.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "tests/sim/cluster/probes.h"

namespace acmd::sim {
namespace {

// With ACMD_SIM_LOG set, every host's whole log goes to standard error.
bool log_shown() { return std::getenv("ACMD_SIM_LOG") != nullptr; }

}  // namespace

Address address(std::string_view text) {
  const auto parsed = Address::parse(text);
  if (!parsed) throw std::invalid_argument{std::string{text}};
  return *parsed;
}

bool run_until(Scheduler& scheduler, const std::function<bool()>& condition, Duration limit) {
  const TimePoint end = scheduler.now() + limit;
  while (!condition()) {
    if (!scheduler.run_next(end)) return false;
  }
  return true;
}

const Answer& Asked::answer() const {
  run_until(state_->scheduler, [this] { return done(); });
  if (const auto& answer = state_->answer) return *answer;
  throw std::runtime_error{"a question was never answered"};
}

Duration Asked::took() const {
  answer();
  return state_->answered - state_->asked;
}

Host::Host(Scheduler& scheduler, Subnet& subnet, Sa& sa, ResolverConfig first_config)
    : config(std::move(first_config)),
      kernel(scheduler, subnet, ports_),
      scheduler_(scheduler),
      subnet_(subnet),
      sa_(sa),
      log_(scheduler, [this](Severity severity, std::string_view line) { write_log(severity, line); }) {
  if (log_shown()) log_.set_level(2);
}

void Host::start() {
  crash();
  resolver_ = std::make_unique<Resolver>(scheduler_, log_, static_cast<Fabric&>(*this), kernel, config);
  for (const Port* port : ports_) resolver_->update_port(port->info, PortEvent::changed);
  publish_ips();
}

void Host::stop() {
  bool done = false;
  resolver_->shut_down([&] { done = true; });
  if (!run_until(scheduler_, [&] { return done; })) throw std::runtime_error{"a daemon never shut down"};
  crash();
}

Asked Host::ask(const Question& question) {
  Asked asked;
  const TimePoint now = scheduler_.now();
  asked.state_ = std::make_unique<Asked::State>(scheduler_, now, now, resolver_->answer_now(question));
  if (asked.done()) return asked;
  asked.state_->ticket = resolver_->resolve(question, [&state = *asked.state_](const Answer& answer) {
    if (state.answer) throw std::logic_error{"a question was answered twice"};
    state.answer = answer;
    state.answered = state.scheduler.now();
  });
  if (asked.done()) throw std::logic_error{"a question was answered from within resolve()"};
  return asked;
}

MultipathAnswer Host::find_paths(MultipathQuestion question) {
  std::optional<MultipathAnswer> answer;
  const Ticket ticket =
      resolver_->find_paths(std::move(question), [&](const MultipathAnswer& found) { answer = found; });
  run_until(scheduler_, [&] { return answer.has_value(); });
  if (!answer) throw std::runtime_error{"a multipath question was never answered"};
  return *answer;
}

Port& Host::add_port(PortInfo info) {
  Port& port = subnet_.add_port(std::move(info));
  ports_.push_back(&port);
  port.description = fmt::format("{} {}", config.host_name, port.info.id.device);
  port.on_event = [this, &port](PortEvent event) {
    const auto tell = [this, &port, event] {
      if (resolver_ && find_port(port.info.id) == &port) resolver_->update_port(port.info, event);
    };
    if (event_delay == Duration::zero()) return tell();
    subnet_.wire.after(scheduler_.jitter(event_delay), tell);
  };
  port.on_event(PortEvent::changed);
  return port;
}

void Host::remove_device(std::string_view device) {
  if (resolver_) resolver_->remove_device(device);
  std::erase_if(ports_, [&](Port* port) {
    if (port->info.id.device != device) return false;
    if (port->sa_receiver || !port->queue_pairs.empty()) throw std::logic_error{"a link outlived its device"};
    port->on_event = nullptr;
    sa_.take_down(*port);
    return true;
  });
  publish_ips();
}

void Host::move_lid() {
  subnet_.set_lid(port(), subnet_.unused_lid());
  notice(PortEvent::changed);
}

void Host::change_gid() {
  subnet_.set_gid(port(), subnet_.unused_gid());
  notice(PortEvent::changed);
  publish_ips();
}

void Host::set_pkeys(std::vector<PKey> pkeys) {
  port().info.pkeys = std::move(pkeys);
  notice(PortEvent::changed);
}

void Host::add_ip(const Address& ip, size_t index, PKey pkey) {
  const int interface = static_cast<int>((index + 1) << 16 | pkey.limited().value);
  port(index).interfaces.push_back({ip, fmt::format("ib{}", index), interface, port(index).info.gid, pkey});
  publish_ips();
}

void Host::remove_ip(const Address& ip) {
  for (Port* port : ports_) {
    std::erase_if(port->interfaces, [&](const InterfaceAddress& each) { return each.address == ip; });
  }
  publish_ips();
}

void Host::publish_ips() {
  std::vector<InterfaceAddress> all;
  for (const Port* port : ports_) all.insert(all.end(), port->interfaces.begin(), port->interfaces.end());
  if (resolver_) resolver_->set_interface_addresses(std::move(all));
}

size_t Host::logged(std::string_view text) const {
  return static_cast<size_t>(std::ranges::count_if(
      lines_, [&](const std::string& line) { return line.find(text) != std::string::npos; }));
}

void Host::write_log(Severity severity, std::string_view line) {
  if (log_shown()) {
    const Duration time = scheduler_.now().time_since_epoch() % 1000h;
    fmt::print(stderr, "{:12.6f} {}: {}\n", to_seconds(time), config.host_name, line);
  }
  if (severity <= Severity::info) lines_.emplace_back(line);
  if (severity <= Severity::warning) warnings_.emplace_back(line);
}

Port* Host::find_port(const PortId& id) {
  const auto found = std::ranges::find_if(ports_, [&](const Port* port) { return port->info.id == id; });
  return found == ports_.end() ? nullptr : *found;
}

Result<std::unique_ptr<SaLink>> Host::open_sa_link(const PortId& id, SaLink::Receiver receiver) {
  Port* port = find_port(id);
  if (port == nullptr || links_fail) return fail("cannot open {}", id);
  return sa_.open_link(*port, std::move(receiver));
}

Result<std::unique_ptr<ProbeLink>> Host::open_probe_link(const PortId& id, ProbeLink::Receiver receiver) {
  Port* port = find_port(id);
  if (port == nullptr || links_fail) return fail("cannot open {}", id);
  return sim::open_probe_link(subnet_, *port, std::move(receiver));
}

Result<std::unique_ptr<PeerLink>> Host::open_peer_link(const PortId& id, const PeerLink::Settings& settings,
                                                       PeerLink::Receiver receiver) {
  Port* port = find_port(id);
  if (port == nullptr || links_fail) return fail("cannot open {}", id);
  return subnet_.open_queue_pair(*port, settings.pkey_index, std::move(receiver));
}

}  // namespace acmd::sim
