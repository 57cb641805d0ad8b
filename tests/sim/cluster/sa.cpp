#include "tests/sim/cluster/sa.h"

#include <stdexcept>

namespace acmd::sim {
namespace {

SaMessage parsed(Bytes bytes) {
  const auto message = SaMessage::parse(bytes);
  if (!message) throw std::logic_error{"a host sent something that is no SA message"};
  return *message;
}

bool still_at(const Port& port, Lid lid) { return port.info.active() && port.info.has_lid(lid); }

}  // namespace

uint64_t SaLoad::total() const {
  uint64_t sum = 0;
  asked.for_each([&](std::string_view, uint64_t count) { sum += count; });
  return sum;
}

class Sa::Link final : public SaLink {
 public:
  Link(Sa& sa, Port& port, Receiver receiver) : sa_(sa), port_(port) {
    port.sa_receiver = std::move(receiver);
  }
  ~Link() override {
    port_.sa_receiver = nullptr;
    port_.takes_reports = false;
  }

  void send(const PortInfo& believed, Bytes message, Duration timeout) override {
    if (!port_.info.active()) return;
    Job job{&port_, port_.info.lid, sa_.scheduler_.now() + timeout, {message.begin(), message.end()}};
    // As the kernel does, which keeps its agent's number there.
    if (!parsed(message).header.is_response()) {
      store_be<uint32_t>(job.message, 8, 0xA6E27);
      if (port_.tap_sa_requests) port_.tap_sa_requests(message);
    }
    sa_.subnet_.wire.carry(sa_.behaviour.faults, [&sa = sa_, to = believed.sm_lid, job = std::move(job)] {
      if (to == sa.lid_) sa.arrive(job);
    });
  }

  bool accept_reports() override { return port_.takes_reports = true; }

 private:
  Sa& sa_;
  Port& port_;
};

Sa::Sa(Scheduler& scheduler, Subnet& subnet, SaBehaviour first_behaviour)
    : behaviour(first_behaviour), scheduler_(scheduler), subnet_(subnet), work_(scheduler, [this] {
        if (auto job = std::exchange(outgoing_, std::nullopt)) send(std::move(*job));
        serve_next();
      }) {}

std::unique_ptr<SaLink> Sa::open_link(Port& port, SaLink::Receiver receiver) {
  return std::make_unique<Link>(*this, port, std::move(receiver));
}

void Sa::fall_silent() {
  silent_ = true;
  dead_ = false;
  queue_.clear();
  outgoing_.reset();
  work_.stop();
}

void Sa::die() {
  fall_silent();
  dead_ = true;
}

void Sa::restart(const std::function<void()>& meanwhile) {
  fall_silent();
  subnet_.groups.clear();
  subscriptions_.clear();
  if (meanwhile) meanwhile();
  resume();
  tell_ports(PortEvent::reregister);
}

void Sa::fail_over(const std::function<void()>& meanwhile) {
  lid_.value = lid_.value % 8 + 1;
  restart(meanwhile);
}

void Sa::move() {
  lid_.value = lid_.value % 8 + 1;
  tell_ports(PortEvent::changed);
}

void Sa::tell_ports(PortEvent event) {
  for (Port& port : subnet_.ports()) {
    if (!port.info.active()) continue;
    port.info.sm_lid = lid_;
    if (port.on_event) port.on_event(event);
  }
}

void Sa::release_replies() {
  holding_ = false;
  for (auto& arrival : std::exchange(held_, {})) subnet_.wire.after(Wire::kLatency, std::move(arrival));
}

void Sa::bring_up(Port& port) {
  if (port.info.active()) return;
  port.info.state = PortState::active;
  port.info.sm_lid = lid_;
  if (port.on_event) port.on_event(PortEvent::changed);
  report(GidTrap::came, port.info.gid);
}

void Sa::take_down(Port& port) {
  if (!port.info.active()) return;
  port.info.state = PortState::down;
  subnet_.leave_all_groups(port);
  subscriptions_.erase({port.index, GidTrap::came});
  subscriptions_.erase({port.index, GidTrap::went});
  if (port.on_event) port.on_event(PortEvent::was_down);
  report(GidTrap::went, port.info.gid);
}

void Sa::report(GidTrap trap, Gid gid) {
  if (silent_) return;
  std::array<uint8_t, 80> notice{0x83, 0, 0, 4};  // Generic, of subnet management, from a class manager.
  store_be(notice, 4, static_cast<uint16_t>(trap));
  store_be(notice, 6, lid_.value);
  gid.store(notice, 16);
  for (const auto& [index, wanted] : subscriptions_) {
    if (wanted != trap) continue;
    Port& port = subnet_.ports()[index];
    const SaHeader header{.method = SaMethod::report,
                          .transaction = uint64_t{0x5A} << 32 | ++reports_made_,
                          .attribute = SaAttribute::notice};
    enqueue({&port, port.info.lid, TimePoint::max(), SaMessage::encode(header, notice)});
  }
}

void Sa::arrive(Job job) {
  const SaMessage request = parsed(job.message);
  if (request.header.is_response()) {
    if (request.header.transaction >> 32 == 0x5A) ++load.reports_acknowledged;
    return;
  }
  load.asked.add(kind_of(request));
  if (tap) tap(*job.port, kind_of(request), request);
  if (dead_ && (request.header.method == SaMethod::get || request.header.method == SaMethod::set)) {
    job.message = encode(request.header,
                         {SaStatus::attribute_unsupported, {request.payload.begin(), request.payload.end()}});
    return send(std::move(job));
  }
  if (silent_) return;
  if (queue_.size() < behaviour.queue_limit) return enqueue(std::move(job));

  ++load.overflow;
  if (!behaviour.says_busy) return;
  job.message = encode(request.header, {SaStatus::busy});
  send(std::move(job));
}

void Sa::enqueue(Job job) {
  queue_.push_back(std::move(job));
  load.peak_queue = std::max(load.peak_queue, queue_.size());
  if (!work_.running()) serve_next();
}

void Sa::serve_next() {
  if (queue_.empty()) return;
  Job job = std::move(queue_.front());
  queue_.pop_front();
  Duration cost = Duration{1s} / behaviour.requests_per_second;
  const SaMessage message = parsed(job.message);
  if (message.header.method == SaMethod::report) {
    ++load.reports;
    outgoing_ = std::move(job);
  } else if (still_at(*job.port, job.port_lid)) {
    if (const auto reply = answer(*job.port, message)) {
      if (reply->stride != 0) cost += behaviour.record_cost * (reply->payload.size() / reply->stride);
      job.message = encode(message.header, *reply);
      outgoing_ = std::move(job);
    }
  }
  load.busy_time += cost;
  work_.start(cost);
}

void Sa::send(Job job) {
  const bool is_report = parsed(job.message).header.method == SaMethod::report;
  std::function<void()> arrival = [this, is_report, sender = lid_, job = std::move(job)] {
    const Port* port = job.port;
    if (!still_at(*port, job.port_lid) || !port->sa_receiver || (is_report && !port->takes_reports)) return;
    if (scheduler_.now() > job.deadline) {
      ++load.too_late;
      return;
    }
    if (port->tap_from_sa) port->tap_from_sa(job.message);
    port->sa_receiver(job.message, sender);
  };
  if (holding_) {
    held_.push_back(std::move(arrival));
  } else if (behaviour.reply_delay > Duration::zero()) {
    subnet_.wire.after(behaviour.reply_delay, std::move(arrival));
  } else {
    subnet_.wire.carry(behaviour.faults, std::move(arrival));
  }
}

}  // namespace acmd::sim
