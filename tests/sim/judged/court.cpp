#include "tests/sim/judged/court.h"

namespace acmd::sim {
namespace {

// That of libfabric and SPDK.
constexpr Duration kClientTimeout = 2s;

Layout without_daemons(Layout layout) {
  layout.daemons = 0;
  return layout;
}

}  // namespace

Caseload& Caseload::operator+=(const Caseload& other) {
  answers += other.answers;
  paths += other.paths;
  from_map += other.from_map;
  stale += other.stale;
  requests += other.requests;
  twins_requests += other.twins_requests;
  return *this;
}

Court::Court(size_t hosts, Layout layout, std::FILE* trace)
    : cluster_(hosts, without_daemons(std::move(layout))), history_(cluster_), trace_(trace), seats_(hosts) {
  for (size_t number = 1; number <= hosts; ++number) watch_events(number);
}

void Court::watch_events(size_t number) {
  Port& port = host(number).port();
  const auto show = [this, number, &port, tell_daemon = port.on_event](PortEvent event, TimePoint raised) {
    if (!host(number).running() || &port != &host(number).port()) return;
    if (changing_) history_.look();
    const PortInfo& before = witness(number).port();
    const bool is_new = !before.active() || before.lid != port.info.lid || before.gid != port.info.gid;
    note_event(number);
    witness(number).see(event, raised);
    tell_daemon(event);
    if (is_new) read_route_file(number);
  };
  port.on_event = [this, number, show](PortEvent event) {
    const TimePoint now = history_.now();
    const Duration delay = seat(number).event_delay;
    Wire& wire = cluster_.subnet().wire;
    if (delay == Duration::zero() && !wire.daemons_hang()) return show(event, now);
    wire.after(delay, [&wire, read = [show, event, now] { show(event, now); }] {
      wire.daemons_hang() ? wire.on_waking(read) : read();
    });
  };
}

void Court::call_witness(size_t number) {
  seat(number).witness = std::make_unique<Witness>(history_, host(number), number);
  witness(number).on_surprise = [&account = seat(number).account](Duration round_trip) {
    account.repeats += 1 + static_cast<size_t>(round_trip / kRepeat);
  };
  witness(number).before_answer = [this, number] {
    for (Trial* const trial : seat(number).waiting)
      trial->round_trip_seen = std::max(trial->round_trip_seen, witness(number).round_trip_seen());
  };
  witness(number).on_trap = [this, number] {
    overtake(number);
    seat(number).last_event = history_.now();
  };
  if (trace_ == nullptr) return;
  witness(number).on_traffic = [this, number](const SaMessage& message) {
    if (seat(number).account.questions != 0) tell("  node{} {}", number, describe(message));
  };
}

void Court::overtake(size_t number) {
  std::erase_if(seat(number).waiting, [](const Trial* trial) { return !trial->ticket; });
  seat(number).account.overtaken += seat(number).waiting.size();
  if (seat(number).witness) seat(number).account.overtaken += witness(number).open_tries();
}

void Court::note_event(size_t number) {
  overtake(number);
  ++seat(number).account.events;
  seat(number).last_event = history_.now();
}

void Court::change(const std::function<void()>& action) {
  // What was sent before the change must have an earlier time than it.
  pass(Duration{1009});
  const size_t changes = history_.changes();
  changing_ = true;
  action();
  changing_ = false;
  history_.look();
  if (history_.changes() == changes) return;
  for (size_t number = 1; number <= seats_.size(); ++number) overtake(number);
}

void Court::add_map(std::vector<PKey> pkeys, bool at_sm) {
  if (at_sm) {
    served_.emplace(cluster_, std::move(pkeys));
  } else {
    map_.emplace(cluster_, std::move(pkeys));
  }
}

void Court::start(size_t number) {
  if (host(number).running()) crash(number);
  change([&] {
    call_witness(number);
    note_event(number);
    host(number).start();
    if (map_) map_->serve(host(number));
    if (served_) served_->serve(host(number));
  });
  read_hosts_file(number);
  read_route_file(number);
}

void Court::crash(size_t number) {
  change([&] {
    note_event(number);
    for (Trial& trial : trials_) {
      if (trial.number != number || !trial.ticket) continue;
      trial.ticket.reset();
      if (trial.kernel) guard(trial);
      if (!trial.kernel) trial.open = false;
    }
    host(number).crash();
    seat(number).witness.reset();
  });
}

void Court::reload(size_t number) {
  if (!host(number).running()) return;
  note_event(number);
  change([&] { host(number).reload(); });
  read_hosts_file(number);
  read_route_file(number);
}

void Court::flush(size_t number) {
  if (!host(number).running()) return;
  note_event(number);
  witness(number).see_flush();
  host(number).resolver().flush();
}

void Court::replace_device(size_t number) {
  change([&] {
    Host& changed = host(number);
    const std::vector<InterfaceAddress> interfaces = changed.port().interfaces;
    changed.remove_device(adapter().id.device);
    changed.add_port(adapter());
    for (const InterfaceAddress& interface : interfaces) changed.add_ip(interface.address);
    watch_events(number);
    if (changed.running()) call_witness(number);
  });
}

void Court::write_files(size_t number, bool routes, bool hosts) {
  change([] {});
  if (routes) seat(number).route_file = &history_.present();
  if (hosts) seat(number).hosts_file = &history_.present();
}

void Court::read_route_file(size_t number) {
  const Moment* const file = seat(number).route_file;
  const PortInfo& port = witness(number).port();
  if (file == nullptr || !port.active()) return;
  // A host uses only the block with its own GUID and LID.
  const PortInfo& then = file->node(number).port.info;
  if (!then.active() || then.gid != port.gid || then.lid != port.lid) return;

  std::vector<RouteEntry> routes;
  for (const auto& node : file->nodes) {
    if (const auto path = file->path(number, node->port.info.gid)) {
      routes.push_back({path->dgid.guid, path->dlid, path->sl, path->mtu.value, path->rate.value});
    }
  }
  witness(number).see_file(*file);
  host(number).resolver().preload_routes(port.id, routes, file->began);
}

void Court::read_hosts_file(size_t number) {
  const Moment* const file = seat(number).hosts_file;
  if (file == nullptr) return;
  std::vector<HostEntry> entries;
  for (const auto& node : file->nodes) {
    for (const Address& each : node->addresses) entries.push_back({each, node->port.info.gid});
  }
  witness(number).see_file(*file);
  host(number).resolver().preload_hosts(entries, file->began);
}

void Court::hang() {
  change([&] { cluster_.subnet().wire.hang_daemons(); });
  for (size_t number = 1; number <= seats_.size(); ++number) note_event(number);
  for (Trial& trial : trials_) {
    if (trial.kernel && trial.ticket) guard(trial);
  }
}

void Court::wake() {
  for (size_t number = 1; number <= seats_.size(); ++number) note_event(number);
  change([&] { cluster_.subnet().wire.wake_daemons(); });
}

void Court::guard(Trial& trial) {
  cluster_.subnet().wire.after(kGuardDelay, [&trial] { trial.kernel->refuse(); });
}

Trial& Court::open_trial(size_t number, const Question& question, Duration timeout) {
  Trial& trial = trials_.emplace_back(number, question, history_.now());
  Seat& asker = seat(number);
  const Address& destination = question.destination;
  PathQuery query{.sgid = host(number).gid(),
                  .pkey = question.pkey ? question.pkey : kDefaultPKey,
                  .constraints = question.constraints};
  if (destination.type() == Address::Type::lid) {
    query.dlid = destination.lid();
    if (const Port* const port = cluster_.subnet().port_at(query.dlid)) trial.destination = port->info.gid;
  } else if (destination.type() == Address::Type::gid) {
    trial.destination = query.dgid = destination.gid();
  } else if (const Node* const owner = history_.present().owner_of(destination)) {
    trial.destination = query.dgid = owner->port.info.gid;
    const auto was_anothers = [&](const Moment& moment) {
      const Node* const then = moment.owner_of(destination);
      return then != nullptr && then->port.info.gid != query.dgid;
    };
    if (history_.ever({}, was_anothers)) ++asker.account.moved_addresses;
  }
  ++asker.account.questions;
  if (question.unhinted) ++asker.account.unhinted;
  if (destination.type() == Address::Type::name && host(number).config.options.addr_fallback.sa)
    ++asker.account.names;
  std::erase_if(asker.waiting, [](const Trial* other) { return !other->ticket; });
  trial.found_request = (asker.witness && asker.witness->is_asking_for(query.dgid, query.dlid)) ||
                        std::ranges::count(asker.waiting, trial.destination, &Trial::destination) > 0;

  Wire& wire = cluster_.subnet().wire;
  Port& port = host(number).port();
  if (question.asker == Asker::kernel && !question.gid_only)
    trial.kernel.emplace(cluster_.sa(), wire, port, Side::host, query, timeout,
                         [this, &trial] { close(trial); });
  if ((question.gid_only && destination.is_ip()) || (!query.dgid && !query.dlid)) return trial;
  ++asker.open_twins;
  trial.twin.emplace(cluster_.sa(), wire, port, Side::twin, query, timeout, [&asker, &trial] {
    --asker.open_twins;
    if (trial.twin->status() != SaQuery::Status::path && trial.twin->status() != SaQuery::Status::no_path)
      asker.account.tries_of_time_outs += static_cast<size_t>(std::max(1, trial.twin->tries()));
  });
  trial.twin->ask_sa();
  return trial;
}

void Court::ask(size_t number, const Question& question) {
  if (host(number).running()) put_to_daemon(open_trial(number, question, kClientTimeout));
}

void Court::ask_kernel(size_t number, Gid destination, PKey pkey, const PathConstraints& constraints,
                       Duration timeout) {
  Trial& trial = open_trial(number,
                            {.destination = Address{destination},
                             .source = Address{host(number).gid()},
                             .pkey = pkey,
                             .constraints = constraints,
                             .lasting = !constraints.reversible,
                             .asker = Asker::kernel,
                             .requester = Requester::kernel()},
                            timeout);
  // Once the daemon has ended, its keeper has stopped listening: see KernelGuard::release_requests().
  if (!host(number).running()) return trial.kernel->ask_sa();
  if (!trial.kernel->ask_listener()) return;
  history_.present().node(number).daemon ? put_to_daemon(trial) : guard(trial);
}

void Court::put_to_daemon(Trial& trial) {
  Resolver& resolver = host(trial.number).resolver();
  if (const auto answer = resolver.answer_now(trial.question)) return take_answer(trial, *answer);
  if (trace_ != nullptr) tell("node{} is asked for {}", trial.number, describe(trial.question));
  trial.ticket =
      resolver.resolve(trial.question, [this, &trial](const Answer& answer) { take_answer(trial, answer); });
  seat(trial.number).waiting.push_back(&trial);
  if (!trial.kernel) return;
  cluster_.subnet().wire.after(SaQuery::kListenerTimeout, [&wire = cluster_.subnet().wire, &trial] {
    if (!wire.daemons_hang()) trial.ticket.reset();
  });
}

// The kernel's side of this is what the daemon's kernel service does.
void Court::take_answer(Trial& trial, const Answer& answer) {
  hear(trial.number, trial.question, trial.asked, answer);
  if (!trial.kernel) {
    close(trial);
  } else if (answer.ok()) {
    trial.kernel->answer(answer.path);
  } else {
    if (answer.failure == Failure::sa_silent)
      seat(trial.number).account.overtaken +=
          1 + static_cast<size_t>(history_.longest_round_trip(trial.asked) / kRepeat);
    answer.conclusive ? trial.kernel->deny() : trial.kernel->refuse();
  }
  trial.ticket.reset();
}

void Court::close(Trial& trial) {
  trial.open = false;
  if (changing_) history_.look();
  Seat& asker = seat(trial.number);
  if (history_.longest_round_trip(trial.asked) > history_.at(trial.asked).sa_delay + kQuickSa / 2)
    asker.account.repeats += SaQuery::kRetries;
  Setbacks setbacks{cluster_.sa().bill(host(trial.number).port(), Side::host), asker.last_event};
  if (asker.witness) {
    setbacks.last_sa_answer = asker.witness->last_sa_answer();
    setbacks.round_trip_seen = std::max(trial.round_trip_seen, asker.witness->round_trip_seen());
    setbacks.owed_since = asker.witness->owed_since();
  }
  if (auto objection = judge_wait(history_, host(trial.number).config.options, trial, setbacks))
    object(std::move(*objection));
}

void Court::abandon() {
  if (trials_.empty() || trials_.back().kernel) return;
  trials_.back().ticket.reset();
  trials_.back().open = false;
}

void Court::judge_costs() {
  Sa& sa = cluster_.sa();
  for (size_t number = 1; number <= seats_.size(); ++number) {
    const Seat& each = seat(number);
    const auto open = [number](const Trial& trial) {
      return trial.open && trial.number == number && trial.kernel && !trial.ticket;
    };
    if (each.open_twins != 0 || each.account.events == 0 ||
        (each.witness && each.witness->open_tries() != 0) || std::ranges::any_of(trials_, open))
      continue;
    const Port& port = host(number).port();
    if (auto objection =
            judge_cost(history_, number, seat(number).account, sa.bill(port, Side::host),
                       sa.bill(port, Side::twin), Duration{1s} / sa.behaviour.requests_per_second)) {
      object(std::move(*objection));
    }
  }
}

void Court::adjourn() {
  const bool settled = run_until(
      cluster_.scheduler(), [this] { return cluster_.idle(); }, 1h);
  if (const auto open = std::ranges::find_if(trials_, &Trial::open); open != trials_.end())
    object(
        {"no answer", fmt::format("node{} never answered for {}", open->number, describe(open->question))});
  if (!settled) object({"never idle", "an hour after the last question and fault, a timer still runs"});
  judge_costs();
}

Caseload Court::caseload() {
  Caseload all = caseload_;
  const auto requests = [](const Bill& bill) { return bill.paths + bill.tables + bill.others; };
  for (Host& each : cluster_.hosts()) {
    all.requests += requests(cluster_.sa().bill(each.port(), Side::host));
    all.twins_requests += requests(cluster_.sa().bill(each.port(), Side::twin));
  }
  return all;
}

void Court::hear(size_t number, const Question& question, TimePoint asked, const Answer& answer) {
  if (changing_) history_.look();
  ++caseload_.answers;
  if (answer.ok()) ++caseload_.paths;
  if (answer.ok() && answer.stale) ++caseload_.stale;
  if (answer.ok() && answer.path_origin == PathOrigin::fabric_map) ++caseload_.from_map;
  if (trace_ != nullptr) tell("node{} answers for {} with {}", number, describe(question), describe(answer));
  if (auto objection =
          judge_answer(history_, witness(number), host(number).config.options, question, asked, answer)) {
    object(std::move(*objection));
  }
}

void Court::object(Objection objection) {
  tell("OBJECTION: {}: {}", objection.kind, objection.detail);
  if (!objection_) objection_ = std::move(objection);
}

}  // namespace acmd::sim
