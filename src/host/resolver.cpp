#include "host/resolver.h"

#include <algorithm>
#include <utility>

#include "resolve/endpoints.h"
#include "resolve/inquiries.h"
#include "resolve/multipath.h"

namespace acmd {
namespace {

constexpr Duration kLongestShutdown = 1s;
constexpr Duration kShutdownCheck = 2ms;

}  // namespace

struct Resolver::State {
  State(Scheduler& scheduler, Log& log, Fabric& fabric, IpStack& ip_stack)
      : env{scheduler, log},
        names(env, ip_stack, quota),
        endpoints(names, fabric,
                  [this](const Port& port) {
                    inquiries.on_disruption(port);
                    multipath.on_disruption(port);
                  }),
        inquiries(env, endpoints, quota),
        multipath(env, endpoints, inquiries, quota),
        shutdown_timer(scheduler, [this] { check_shutdown(); }) {}

  void check_shutdown() {
    const bool busy = ports_leaving > 0 || std::ranges::any_of(endpoints.ports().all(), [](const auto& port) {
                        return port->traps().under_way();
                      });
    if (busy && env.now() < shutdown_deadline) return shutdown_timer.start(kShutdownCheck);
    std::exchange(on_shut_down, {})();
  }

  Environment env;
  QuestionQuota quota{env.limits};
  HostNames names;
  Endpoints endpoints;
  Inquiries inquiries;
  MultipathSearches multipath;
  size_t ports_leaving = 0;
  TimePoint shutdown_deadline;
  std::function<void()> on_shut_down;
  Timer shutdown_timer;
};

Resolver::Resolver(Scheduler& scheduler, Log& log, Fabric& fabric, IpStack& ip_stack, ResolverConfig config)
    : state_(std::make_unique<State>(scheduler, log, fabric, ip_stack)) {
  configure(std::move(config));
}

Resolver::~Resolver() = default;

void Resolver::configure(ResolverConfig config) { state_->endpoints.configure(std::move(config)); }

void Resolver::update_port(const PortInfo& port, PortEvent event) {
  state_->endpoints.update_port(port, event);
}

void Resolver::remove_device(std::string_view device) { state_->endpoints.remove_device(device); }

void Resolver::set_interface_addresses(std::vector<InterfaceAddress> addresses) {
  state_->endpoints.set_interface_addresses(std::move(addresses));
}

void Resolver::preload_hosts(std::vector<HostEntry> hosts, TimePoint written) {
  const bool lists_ips =
      std::ranges::any_of(hosts, [](const HostEntry& line) { return line.address.is_ip(); });
  state_->names.hosts_file = {AddressTable<HostEntry>{std::move(hosts)}, written, lists_ips};
  for (const auto& endpoint : state_->endpoints.all()) endpoint->names().addresses().sync();
}

void Resolver::preload_routes(const PortId& port, const std::vector<RouteEntry>& routes, TimePoint written) {
  Endpoint* const endpoint = state_->endpoints.find({port, kDefaultPKey});
  if (endpoint == nullptr || !endpoint->usable()) return;
  endpoint->paths().sources.routes.load(routes, written);
}

void Resolver::use_map(MapLink* link) {
  state_->env.map_link = link;
  for (const auto& endpoint : state_->endpoints.all()) endpoint->paths().sources.map.start_over();
}

void Resolver::fetch_maps() {
  for (const auto& endpoint : state_->endpoints.all()) {
    MapFeed* const feed = endpoint->paths().sources.map.feed();
    if (feed != nullptr && endpoint->usable()) feed->renew();
  }
}

void Resolver::shut_down(std::function<void()> done) {
  State& state = *state_;
  state.endpoints.shut_down();
  for (const auto& port : state.endpoints.ports().all()) {
    port->traps().want(false);
    if (!port->info().active()) continue;
    ++state.ports_leaving;
    port->memberships().wind_down([&state] { --state.ports_leaving; });
  }
  state.on_shut_down = std::move(done);
  state.shutdown_deadline = state.env.now() + kLongestShutdown;
  state.shutdown_timer.start(kShutdownCheck);
}

std::optional<Answer> Resolver::answer_now(const Question& question) {
  return state_->inquiries.answer_now(question);
}

Ticket Resolver::resolve(const Question& question, std::function<void(const Answer&)> done) {
  return state_->inquiries.resolve(question, std::move(done));
}

Ticket Resolver::find_paths(MultipathQuestion question, std::function<void(const MultipathAnswer&)> done) {
  return state_->multipath.start(std::move(question), std::move(done));
}

void Resolver::count_bad_request() { state_->env.stats.counters.add(ClientCounter::error); }

std::vector<PortView> Resolver::ports() const { return state_->endpoints.ports().view(); }

std::vector<EndpointView> Resolver::endpoints() const {
  std::vector<EndpointView> views;
  for (const auto& endpoint : state_->endpoints.all()) views.push_back(endpoint->view());
  return views;
}

unsigned Resolver::endpoint_of(const Address& address) const {
  if (!address) return 0;
  const Endpoint* const endpoint = choose_endpoint(state_->endpoints, {.source = address}).for_path;
  return endpoint == nullptr ? 0 : endpoint->number();
}

std::vector<IdleAddress> Resolver::idle_addresses() const { return state_->endpoints.idle(); }

std::vector<AddressConflict> Resolver::conflicts() const { return state_->names.conflicts.list(); }

std::optional<MapSignpost> Resolver::map_signpost(Guid port, PKey partition) {
  for (const auto& endpoint : state_->endpoints.all()) {
    if (endpoint->port().info().gid.guid == port && endpoint->id().partition.same_partition(partition))
      return endpoint->paths().sources.map.signpost();
  }
  return std::nullopt;
}

std::vector<MapView> Resolver::maps() const {
  std::vector<MapView> views;
  for (const auto& endpoint : state_->endpoints.all()) {
    MapPaths& map = endpoint->paths().sources.map;
    MapView& view = views.emplace_back(map.view());
    view.endpoint = endpoint->id();
    const MapFeed* const feed = map.feed();
    if (feed == nullptr) continue;
    view.fetching = feed->fetching();
    // An idle host does not try again, and must not report an outage for ever.
    if (view.state == MapState::unusable && state_->env.now() - feed->error_at() >= 1h)
      view.state = MapState::lapsed;
  }
  return views;
}

const ResolveStats& Resolver::stats() const { return state_->env.stats; }

void Resolver::each_pending(const std::function<void(const PendingQuestion&)>& visit) const {
  state_->inquiries.each_pending(visit);
}

ClientStats& Resolver::client_stats() { return state_->inquiries.client_stats(); }

const ClientStats& Resolver::client_stats() const { return state_->inquiries.client_stats(); }

const ResolveOptions& Resolver::options() const { return state_->env.options; }

bool Resolver::has_room_for(Requester requester) const { return state_->quota.has_room(requester); }

size_t Resolver::open_questions() const { return state_->quota.total(); }

size_t Resolver::preloaded_hosts() const { return state_->names.hosts_file.lines.size(); }

std::optional<CachedAddress> Resolver::next_preloaded_host(size_t& position) const {
  const HostNames& names = state_->names;
  while (const HostEntry* const line = names.hosts_file.lines.next(position)) {
    const auto stands = [&](const auto& endpoint) {
      return endpoint->names().addresses().known().filed(line->address).has_value();
    };
    const auto owners = state_->endpoints.owners(line->address);
    if (owners.empty() ? std::ranges::all_of(state_->endpoints.all(), stands)
                       : std::ranges::count(names.own_gids, line->gid) != 0)
      return CachedAddress{line->address, line->gid, AddressOrigin::hosts_file,
                           state_->env.now() - names.hosts_file.written};
  }
  return std::nullopt;
}

std::optional<CachedAddress> Resolver::next_cached_address(const EndpointId& endpoint,
                                                           size_t& position) const {
  Endpoint* const found = state_->endpoints.find(endpoint);
  return found == nullptr ? std::nullopt : found->names().addresses().known().next(position);
}

std::vector<Gid> Resolver::cached_destinations(const EndpointId& endpoint, Gid after) const {
  Endpoint* const found = state_->endpoints.find(endpoint);
  return found == nullptr ? std::vector<Gid>{} : found->paths().sources.destinations(after);
}

std::vector<CachedPath> Resolver::cached_paths(const EndpointId& endpoint, Gid destination) const {
  Endpoint* const found = state_->endpoints.find(endpoint);
  return found == nullptr ? std::vector<CachedPath>{} : found->paths().sources.dump(destination);
}

Resolver::Flushed Resolver::flush() {
  // For replies that are on their way, and the SA's features.
  for (const auto& port : state_->endpoints.ports().all()) {
    port->trust().note(observed::Change{Reason::flushed, state_->env.now()});
    port->features().distrust();
    state_->inquiries.on_disruption(*port);
  }
  Flushed flushed;
  for (const auto& endpoint : state_->endpoints.all()) {
    flushed.addresses += endpoint->names().addresses().forget_all();
    endpoint->paths().abandon();
    flushed.paths += endpoint->paths().sources.clear();
  }
  for (auto& [port, directory] : state_->names.directories) directory.doubt();
  state_->names.conflicts.clear();
  return flushed;
}

Resolver::Flushed Resolver::flush(const Address& destination) {
  std::vector<Gid> gids;
  if (destination.type() == Address::Type::gid) gids.push_back(destination.gid());
  if (const HostEntry* const line = state_->names.hosts_file.lines.find(destination))
    gids.push_back(line->gid);
  for (const auto& endpoint : state_->endpoints.all()) {
    if (const AddressFact* const fact = endpoint->names().addresses().known().learnt(destination))
      gids.push_back(fact->owner.gid);
    if (destination.type() == Address::Type::lid)
      gids.push_back(endpoint->paths().sources.gid_at(destination.lid()));
  }

  Flushed flushed;
  for (const auto& endpoint : state_->endpoints.all()) {
    endpoint->names().addresses().forget_failures();
    for (const Gid gid : gids) {
      flushed.addresses += endpoint->names().addresses().forget(gid);
      flushed.paths += endpoint->paths().flush(gid);
    }
  }
  state_->names.conflicts.forget(destination);
  return flushed;
}

SaClient* Resolver::sa_client(const PortId& port) {
  Port* const found = state_->endpoints.ports().find(port);
  return found == nullptr || !found->reaches_sa() ? nullptr : &found->sa();
}

Memberships* Resolver::memberships(const PortId& port) {
  Port* const found = state_->endpoints.ports().find(port);
  return found == nullptr || !found->reaches_sa() ? nullptr : &found->memberships();
}

}  // namespace acmd
