#include "tests/sim/judged/court.h"

namespace acmd::sim {
namespace {

Layout without_daemons(Layout layout) {
  layout.daemons = 0;
  return layout;
}

}  // namespace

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
    witness(number).see(event, raised);
    tell_daemon(event);
    if (is_new) read_route_file(number);
  };
  port.on_event = [this, number, show](PortEvent event) {
    const TimePoint now = history_.now();
    const Duration delay = seat(number).event_delay;
    if (delay == Duration::zero()) return show(event, now);
    cluster_.subnet().wire.after(delay, [show, event, now] { show(event, now); });
  };
}

void Court::change(const std::function<void()>& action) {
  // What was sent before the change must have an earlier time than it.
  pass(Duration{1009});
  changing_ = true;
  action();
  changing_ = false;
  history_.look();
}

void Court::start(size_t number) {
  if (host(number).running()) crash(number);
  change([&] {
    seat(number).witness = std::make_unique<Witness>(history_, host(number), number);
    host(number).start();
    if (map_) map_->serve(host(number));
  });
  read_hosts_file(number);
  read_route_file(number);
}

void Court::crash(size_t number) {
  change([&] {
    std::erase_if(waiting_, [&](const Waiting& waiting) { return waiting.number == number; });
    host(number).crash();
    seat(number).witness.reset();
  });
}

void Court::reload(size_t number) {
  if (!host(number).running()) return;
  change([&] { host(number).reload(); });
  read_hosts_file(number);
  read_route_file(number);
}

void Court::flush(size_t number) {
  if (!host(number).running()) return;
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
    if (changed.running()) seat(number).witness = std::make_unique<Witness>(history_, changed, number);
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

void Court::ask(size_t number, const Question& question) {
  if (!host(number).running()) return;
  Resolver& resolver = host(number).resolver();
  const TimePoint asked = history_.now();
  if (const auto answer = resolver.answer_now(question)) return hear(number, question, asked, *answer);

  if (trace_ != nullptr) tell("node{} is asked for {}", number, describe(question));
  const auto waiting = waiting_.insert(waiting_.end(), {number, question});
  waiting->ticket = resolver.resolve(question, [this, waiting, asked](const Answer& answer) {
    hear(waiting->number, waiting->question, asked, answer);
    waiting_.erase(waiting);
  });
}

void Court::abandon() {
  if (!waiting_.empty()) waiting_.pop_back();
}

void Court::adjourn() {
  const bool settled = run_until(
      cluster_.scheduler(), [this] { return cluster_.idle(); }, 1h);
  if (!waiting_.empty()) {
    const Waiting& first = waiting_.front();
    object(
        {"no answer", fmt::format("node{} never answered for {}", first.number, describe(first.question))});
  }
  if (!settled) object({"never idle", "an hour after the last question and fault, a timer still runs"});
}

void Court::hear(size_t number, const Question& question, TimePoint asked, const Answer& answer) {
  if (changing_) history_.look();
  ++answers_given_;
  if (answer.ok()) ++paths_given_;
  if (answer.ok() && answer.path_origin == PathOrigin::fabric_map) ++paths_from_map_;
  if (trace_ != nullptr) tell("node{} answers for {} with {}", number, describe(question), describe(answer));
  if (auto objection =
          judge(history_, witness(number), host(number).config.options, question, asked, answer)) {
    object(std::move(*objection));
  }
}

void Court::object(Objection objection) {
  tell("OBJECTION: {}", objection.kind);
  if (!objection_) objection_ = std::move(objection);
}

}  // namespace acmd::sim
