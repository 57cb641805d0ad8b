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
    Job job{&port_, port_.info.lid, sa_.scheduler_.now() + timeout, {message.begin(), message.end()}};
    // As the kernel does, which keeps its agent's number there.
    if (!parsed(message).header.is_response()) {
      store_be<uint32_t>(job.message, 8, 0xA6E27);
      if (port_.tap_sa_requests && port_.info.active()) port_.tap_sa_requests(message);
    }
    sa_.post(std::move(job), believed.sm_lid);
  }

  bool accept_reports() override { return port_.takes_reports = true; }

 private:
  Sa& sa_;
  Port& port_;
};

Sa::Sa(Scheduler& scheduler, Subnet& subnet, SaBehaviour first_behaviour)
    : behaviour(first_behaviour), scheduler_(scheduler), subnet_(subnet) {}

std::unique_ptr<SaLink> Sa::open_link(Port& port, SaLink::Receiver receiver) {
  return std::make_unique<Link>(*this, port, std::move(receiver));
}

void Sa::send_for_kernel(Port& port, Side side, Lid sm_lid, std::vector<uint8_t> message,
                         std::function<void(Bytes reply)> receiver) {
  post({&port, port.info.lid, TimePoint::max(), std::move(message), side, std::move(receiver)}, sm_lid);
}

void Sa::set_delay(Duration delay) {
  backlog_until_ = std::max(backlog_until_, scheduler_.now() + behaviour.reply_delay);
  behaviour.reply_delay = delay;
}

void Sa::fall_silent() {
  silent_ = true;
  dead_ = false;
  ++outages_;
  for (Queue& queue : queues_) {
    if (queue.outgoing) {
      ++bill_of(*queue.outgoing->port, queue.outgoing->side).wasted;
      queue.jobs.push_back(*queue.outgoing);
    }
    for (const Job& job : queue.jobs) note_loss(*job.port, job.side);
    queue.jobs.clear();
    queue.outgoing.reset();
    queue.working = false;
  }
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

Bill& Sa::bill_of(const Port& port, Side side) {
  auto& bills = bills_.at(static_cast<size_t>(side));
  if (bills.size() <= port.index) bills.resize(port.index + 1);
  return bills[port.index];
}

void Sa::note_loss(const Port& port, Side side) {
  Bill& bill = bill_of(port, side);
  ++bill.losses;
  bill.last_loss = scheduler_.now();
}

Fate Sa::carry(const Port& port, Side side, std::function<void()> arrival, Duration delay) {
  const Fate fate = subnet_.wire.carry(behaviour.faults, std::move(arrival), delay);
  if (fate.lost) note_loss(port, side);
  if (fate.held > Duration::zero()) {
    Bill& bill = bill_of(port, side);
    bill.held += fate.held;
    ++bill.held_messages;
    bill.held_until = std::max(bill.held_until, scheduler_.now() + delay + fate.held);
  }
  return fate;
}

void Sa::post(Job job, Lid to) {
  const Port& port = *job.port;
  const Side side = job.side;
  if (!port.info.active()) return note_loss(port, side);
  const Fate fate = carry(port, side, [this, to, job = std::move(job)]() mutable {
    to == lid_ ? arrive(std::move(job)) : note_loss(*job.port, job.side);
  });
  if (fate.doubled) ++bill_of(port, side).wasted;
}

void Sa::arrive(Job job) {
  const SaMessage request = parsed(job.message);
  if (request.header.is_response()) {
    if (request.header.transaction >> 32 == 0x5A) ++load.reports_acknowledged;
    return;
  }
  if (job.side == Side::host) {
    load.asked.add(kind_of(request));
    if (tap) tap(*job.port, kind_of(request), request);
  }
  if (!silent_ && queue_of(job.side).jobs.size() < behaviour.queue_limit) return enqueue(std::move(job));

  note_loss(*job.port, job.side);
  if (dead_ && (request.header.method == SaMethod::get || request.header.method == SaMethod::set)) {
    job.message = encode(request.header,
                         {SaStatus::attribute_unsupported, {request.payload.begin(), request.payload.end()}});
    return send(std::move(job));
  }
  if (silent_) return;
  if (job.side == Side::host) ++load.overflow;
  if (!behaviour.says_busy) return;
  job.message = encode(request.header, {SaStatus::busy});
  send(std::move(job));
}

void Sa::enqueue(Job job) {
  const Side side = job.side;
  queue_of(side).jobs.push_back(std::move(job));
  load.peak_queue = std::max(load.peak_queue, queued());
  if (!queue_of(side).working) serve_next(side);
}

void Sa::serve_next(Side side) {
  Queue& queue = queue_of(side);
  queue.working = !queue.jobs.empty();
  if (!queue.working) return;
  Job job = std::move(queue.jobs.front());
  queue.jobs.pop_front();
  const Duration cost = work_on(std::move(job));
  if (side == Side::host) load.busy_time += cost;
  subnet_.wire.after(cost, [this, side, outages = outages_] {
    if (outages != outages_) return;
    if (auto done = std::exchange(queue_of(side).outgoing, std::nullopt)) send(std::move(*done));
    serve_next(side);
  });
}

// Returns the time that it takes.
Duration Sa::work_on(Job job) {
  Duration cost = Duration{1s} / behaviour.requests_per_second;
  std::optional<Job>& outgoing = queue_of(job.side).outgoing;
  const SaMessage message = parsed(job.message);
  if (message.header.method == SaMethod::report) {
    ++load.reports;
    outgoing = std::move(job);
    return cost;
  }
  if (!still_at(*job.port, job.port_lid)) {
    note_loss(*job.port, job.side);
    return cost;
  }
  const std::optional<Reply> reply = answer(*job.port, message);
  if (reply && reply->stride != 0) cost += behaviour.record_cost * (reply->payload.size() / reply->stride);

  Bill& bill = bill_of(*job.port, job.side);
  const Ask kind = kind_of(message);
  const bool is_table = kind == Ask::table || (kind == Ask::nodes && message.header.method != SaMethod::get);
  ++(is_table ? bill.tables : kind == Ask::path ? bill.paths : bill.others);
  if (is_table) bill.table_time += cost;
  if (!reply) return cost;
  if (kind == Ask::table || (kind == Ask::path && reply->status != SaStatus::ok))
    log_errors(message, bill.errors);
  job.message = encode(message.header, *reply);
  outgoing = std::move(job);
  return cost;
}

void Sa::send(Job job) {
  const Port& port = *job.port;
  const Side side = job.side;
  std::function<void()> arrival = [this, sender = lid_, job = std::move(job)] { deliver(job, sender); };
  if (holding_) return held_.push_back(std::move(arrival));
  const Duration delay = std::max(behaviour.reply_delay, backlog_until_ - scheduler_.now());
  if (carry(port, side, std::move(arrival), delay).lost && !silent_) ++bill_of(port, side).wasted;
}

void Sa::deliver(const Job& job, Lid sender) {
  const Port* port = job.port;
  if (!still_at(*port, job.port_lid)) {
    ++bill_of(*port, job.side).wasted;
    return note_loss(*port, job.side);
  }
  if (job.kernel) return job.kernel(job.message);
  if (!port->sa_receiver || (parsed(job.message).header.method == SaMethod::report && !port->takes_reports))
    return;
  if (scheduler_.now() > job.deadline) {
    ++load.too_late;
    return;
  }
  const auto read = [port, sender](Bytes message) {
    if (port->tap_from_sa) port->tap_from_sa(message);
    if (port->sa_receiver) port->sa_receiver(message, sender);
  };
  if (!subnet_.wire.daemons_hang()) return read(job.message);
  subnet_.wire.on_waking([read, message = job.message] { read(message); });
}

}  // namespace acmd::sim
