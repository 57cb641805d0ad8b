#include "tests/map/rig/switched_fabric.h"

#include <algorithm>
#include <numeric>

namespace acmd::sim {
namespace {

constexpr uint8_t kFar = 200;
constexpr uint32_t kNoSwitch = UINT32_MAX;
constexpr unsigned kSweepSteps = 12;
constexpr unsigned kDiscoveryStep = 3;
constexpr unsigned kRoutingStep = 8;

bool is_member(const SmNode& node, PKey partition) {
  return std::ranges::any_of(node.pkeys, [&](PKey each) { return each.same_partition(partition); });
}

bool share_partition(const SmNode& one, const SmNode& other, PKey partition) {
  return is_member(one, partition) && is_member(other, partition) &&
         std::ranges::count(one.pkeys, partition.full()) + std::ranges::count(other.pkeys, partition.full()) >
             0;
}

// By the signalling rate, as OpenSM compares them.
unsigned signalling(const Link& link) { return link.rate().mbps() * (link.extended_speed != 0 ? 5 : 4); }

// The slowest port from one host to a LID of another, with the least MTU on the way.
std::optional<Link> walk(const SmView& view, Lid from, Lid to_base, Lid to) {
  const SmPort* out = &view.nodes.at(from).ports[1];
  Link least = out->link;
  const auto pass = [&least](const SmPort& port) {
    const Mtu mtu{std::min(least.mtu.code, port.link.mtu.code)};
    if (signalling(port.link) < signalling(least)) least = port.link;
    least.mtu = mtu;
  };
  for (unsigned hops = 0; from != to_base && hops < 64 && out->peer; ++hops) {
    const SmNode& node = view.nodes.at(out->peer);
    pass(node.ports[out->peer_port]);
    if (!node.is_switch) return out->peer == to_base ? std::optional{least} : std::nullopt;
    const uint8_t port = view.route(out->peer, to);
    if (port >= node.ports.size()) break;
    out = &node.ports[port];
    pass(*out);
  }
  return from == to_base ? std::optional{least} : std::nullopt;
}

uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 31) * 0x9E37'79B9'7F4A'7C15;
  return value ^ value >> 29;
}

}  // namespace

std::string policy_file(const PolicyRules& rules) {
  std::string groups;
  std::string matches;
  for (size_t i = 0; i < rules.size(); ++i) {
    const PolicyRule& rule = rules[i];
    const auto add_group = [&](std::string_view role, const std::set<Guid>& guids, PKey partition) {
      if (guids.empty() && !partition) return;
      groups += fmt::format("port-group\nname: {}{}\n", role.front(), i);
      if (!guids.empty()) groups += fmt::format("port-guid: {}\n", fmt::join(guids, ",\n"));
      if (partition) groups += fmt::format("pkey: {}\n", partition);
      groups += "end-port-group\n";
      matches += fmt::format("{}: {}{}\n", role, role.front(), i);
    };
    matches += fmt::format("qos-match-rule\nqos-level-name: level{}\n", i);
    if (rule.service_ids)
      matches += fmt::format("service-id: {}-{}\n", rule.service_ids->first, rule.service_ids->last);
    add_group("source", rule.sources, {});
    add_group("destination", rule.destinations, rule.destinations_in);
    matches += "end-qos-match-rule\n";
  }
  return fmt::format("port-groups\n{}end-port-groups\nqos-match-rules\n{}end-qos-match-rules\n", groups,
                     matches);
}

std::optional<PathRecord> SmState::route(const PathQuery& query) const {
  const auto from = lids.find(query.sgid.guid);
  const auto to = lids.find(query.dgid.guid);
  if (from == lids.end() || to == lids.end()) return std::nullopt;
  const SmNode& source = view.nodes.at(from->second);
  const SmNode& destination = view.nodes.at(to->second);
  const Lid dlid = query.dlid ? query.dlid : to->second;
  if (dlid.base(destination.lmc) != to->second) return std::nullopt;
  const std::optional<Link> least = walk(view, from->second, to->second, dlid);
  if (!least || !walk(view, to->second, from->second, from->second)) return std::nullopt;

  const std::optional<uint64_t> service_id = query.constraints.service_id;
  const auto rule = std::ranges::find_if(policy, [&](const PolicyRule& each) {
    const bool any_destination = each.destinations.empty() && !each.destinations_in;
    return (!each.service_ids || (service_id && each.service_ids->contains(*service_id))) &&
           (each.sources.empty() || each.sources.contains(source.guid)) &&
           (any_destination || each.destinations.contains(destination.guid) ||
            (each.destinations_in && is_member(destination, each.destinations_in)));
  });
  const PolicyRule level =
      rule == policy.end() ? PolicyRule{} : PolicyRule{.sl = rule->sl, .mtu_limit = rule->mtu_limit};
  PathRecord path{
      .dgid = query.dgid,
      .sgid = query.sgid,
      .dlid = dlid,
      .slid = from->second,
      .pkey = query.pkey,
      .sl = level.sl,
      .reversible = true,
      .mtu = Selected<Mtu>::exactly({std::min(least->mtu.code, level.mtu_limit.code)}),
      .rate = Selected<Rate>::exactly(least->rate()),
      .lifetime = Selected<Lifetime>::exactly(from->second == to->second ? Lifetime{} : Lifetime{18})};
  if (quirk) quirk(path);
  return path;
}

std::optional<PathRecord> SmState::path(const PathQuery& query, size_t* errors) const {
  std::optional<PathRecord> found = route(query);
  if (found &&
      !share_partition(view.nodes.at(found->slid), view.nodes.at(lids.at(query.dgid.guid)), query.pkey))
    found.reset();
  if (!found && errors != nullptr && lids.contains(query.sgid.guid) && lids.contains(query.dgid.guid))
    ++*errors;
  return found;
}

SaAnswer SmState::answer(const SaMessage& request) const {
  if (request.header.attribute != SaAttribute::path_record) return view.answer(request);
  SaAnswer table{.stride = PathRecord::kSize};
  PathQuery query = PathQuery::of(PathRecord::load(request.payload), request.header.mask);
  const auto add = [&] {
    if (const auto found = path(query, &table.errors)) found->store(table.add());
  };
  if (query.dgid) {
    add();
    return table;
  }
  for (const auto& [guid, lid] : lids) {
    query.dgid = {kPrefix, guid};
    for (unsigned i = 0; i < 1U << view.nodes.at(lid).lmc; ++i) {
      query.dlid = {static_cast<uint16_t>(lid.value + i)};
      add();
    }
  }
  return table;
}

// How far each switch is from each leaf.
struct SwitchedFabric::Distances {
  struct Hops {
    uint8_t down = kFar;  // Without going up.
    uint8_t any = kFar;
  };

  void measure(uint32_t leaf) {
    std::vector<Hops>& to_leaf = hops[leaf];
    to_leaf.resize(peers.size());
    to_leaf[leaf] = {0, 0};
    std::vector<uint32_t> reached{leaf};
    for (size_t next = 0; next < reached.size(); ++next) {
      const uint32_t at = reached[next];
      for (const uint32_t peer : peers[at]) {
        if (peer == kNoSwitch || to_leaf[peer].down != kFar || !allowed(peer, at, true)) continue;
        to_leaf[peer].any = to_leaf[peer].down = static_cast<uint8_t>(to_leaf[at].down + 1);
        reached.push_back(peer);
      }
    }
    for (const unsigned level : {1U, 0U}) {
      for (uint32_t at = 0; at < peers.size(); ++at) {
        if (levels[at] != level || to_leaf[at].down != kFar) continue;
        for (const uint32_t peer : peers[at]) {
          if (peer != kNoSwitch && allowed(at, peer, false))
            to_leaf[at].any = std::min(to_leaf[at].any, static_cast<uint8_t>(to_leaf[peer].any + 1));
        }
      }
    }
  }

  bool allowed(uint32_t from, uint32_t to, bool downwards) const {
    return engine == Engine::shortest_paths || (levels[to] < levels[from]) == downwards;
  }

  bool leads_to(uint32_t leaf, uint32_t at, size_t port) const {
    const uint32_t peer = peers[at][port];
    if (peer == kNoSwitch) return false;
    const Hops here = hops[leaf][at];
    const Hops there = hops[leaf][peer];
    return allowed(at, peer, here.down != kFar) &&
           (here.down != kFar ? there.down : there.any) + 1 == here.any;
  }

  Engine engine{};
  std::vector<std::vector<uint32_t>> peers;  // By switch and port.
  std::vector<unsigned> levels;
  std::vector<std::vector<Hops>> hops;  // By leaf and switch.
};

// Each switch picks among its best ports for itself, and keeps its choice while that port stays one of them.
struct SwitchedFabric::Routing {
  struct Place {
    uint32_t of_switch = kNoSwitch;
    uint8_t port = 0;
  };

  uint8_t operator()(Lid of_switch, Lid to) const {
    const uint32_t at = places[of_switch.value].of_switch;
    const Place goal = to.value < places.size() ? places[to.value] : Place{};
    if (goal.of_switch == at) return goal.port;
    if (goal.port == 0 || distances->hops[goal.of_switch][at].any >= kFar) return SmView::kNoRoute;
    if (std::pair{of_switch, to} == missing) return SmView::kNoRoute;
    const size_t ports = distances->peers[at].size();
    uint64_t dice = seed << 32 | uint64_t{of_switch.value} << 16 | to.value;
    for (size_t tries = 0;; ++tries) {
      dice = tries < 8 ? scramble(dice + 1) : dice + 1;
      const size_t port = dice % ports;
      if (distances->leads_to(goal.of_switch, at, port)) return static_cast<uint8_t>(port);
    }
  }

  std::shared_ptr<const Distances> distances;
  std::vector<Place> places;  // By LID.
  uint64_t seed = 0;
  std::pair<Lid, Lid> missing;
};

SwitchedFabric::SwitchedFabric(Scheduler& scheduler, const TreeShape& shape)
    : timer_(scheduler, [this] { next_step(); }) {
  const size_t leaves = shape.pods * shape.leaves;
  std::vector<uint16_t> slots(leaves * (shape.hosts + 1) + shape.planes * (shape.pods + shape.cores));
  std::iota(slots.begin(), slots.end(), 1);
  for (size_t i = slots.size(); i > 1; --i) std::swap(slots[i - 1], slots[scheduler.random() % i]);
  const auto next_lid = [&] {
    const Lid lid{static_cast<uint16_t>(slots.back() << shape.lmc)};
    slots.pop_back();
    return lid;
  };
  const auto add_switches = [&](size_t count, unsigned level, std::string_view name) {
    std::vector<Lid> lids;
    for (size_t i = 0; i < count; ++i) {
      switches_[lids.emplace_back(next_lid())] = {.guid = {scheduler.random()},
                                                  .is_switch = true,
                                                  .description = fmt::format("{}{}", name, i),
                                                  .ports = {{SmPort::kActive}},
                                                  .pkeys = {kDefaultPKey}};
      levels_[lids.back()] = level;
    }
    return lids;
  };
  const auto add_port = [this](Lid lid) {
    switches_[lid].ports.emplace_back();
    return static_cast<uint8_t>(switches_[lid].ports.size() - 1);
  };
  const std::vector<Lid> bottom = add_switches(leaves, 0, "leaf");
  const std::vector<Lid> middle = add_switches(shape.pods * shape.planes, 1, "aggregation");
  const std::vector<Lid> top = add_switches(shape.planes * shape.cores, 2, "core");
  for (size_t i = 0; i < leaves * shape.hosts; ++i) {
    const Lid leaf = bottom[i / shape.hosts];
    hosts.push_back({next_lid(),
                     {.guid = {scheduler.random()},
                      .lmc = shape.lmc,
                      .description = fmt::format("node{}", i + 1),
                      .ports = {{}, {.peer = leaf, .peer_port = add_port(leaf)}},
                      .pkeys = {kDefaultPKey}}});
  }
  const auto add_trunk = [&](Lid lower, Lid upper) {
    trunks.push_back({lower, add_port(lower), upper, add_port(upper)});
  };
  for (size_t i = 0; i < leaves * shape.planes; ++i) {
    const size_t leaf = i / shape.planes;
    add_trunk(bottom[leaf], middle[leaf / shape.leaves * shape.planes + i % shape.planes]);
  }
  for (size_t i = 0; i < middle.size() * shape.cores; ++i) {
    const size_t lower = i / shape.cores;
    add_trunk(middle[lower], top[lower % shape.planes * shape.cores + i % shape.cores]);
  }
  for (auto& [lid, node] : switches_)
    node.ports.resize(std::max<size_t>(node.ports.size(), shape.radix + 1U));
  restart_sm(1'000'000);
}

void SwitchedFabric::announce() const {
  if (on_change) on_change();
}

void SwitchedFabric::restart_sm(uint32_t activity) {
  timer_.stop();
  sweeps_left_ = step_ = 0;
  discover();
  route();
  activate();
  state_.view.sm_guid = hosts.front().node.guid;
  state_.view.activity = activity;
  state_.view.switches = switches_.size();
  announce();
}

void SwitchedFabric::sweep(Duration duration) {
  step_time_ = duration / kSweepSteps;
  sweeps_left_ = std::min(sweeps_left_ + 1, 2U);
  if (!timer_.running()) next_step();
}

void SwitchedFabric::next_step() {
  state_.view.activity += static_cast<uint32_t>(hosts.size() + 2 * trunks.size());
  ++step_;
  if (step_ == kDiscoveryStep) discover();
  if (step_ == kRoutingStep) route();
  if (step_ == kSweepSteps) activate();
  if (step_ == kDiscoveryStep || step_ == kRoutingStep) announce();
  if (step_ == kSweepSteps) {
    step_ = 0;
    --sweeps_left_;
  }
  if (sweeps_left_ > 0) timer_.start(step_time_);
}

// A link that is new, or has trained anew, is not active until the sweep's end.
void SwitchedFabric::discover() {
  const std::map<Lid, SmNode> before = std::exchange(state_.view.nodes, switches_);
  std::map<Lid, SmNode>& nodes = state_.view.nodes;
  const auto plug = [&](Lid lid, uint8_t number, Lid peer, uint8_t peer_port, Link link) {
    const auto old = before.find(lid);
    const SmPort was = old == before.end() ? SmPort{} : old->second.ports[number];
    const bool same = was.peer == peer && was.link == link;
    nodes[lid].ports[number] = {same ? was.state : SmPort::kInitializing, link, peer, peer_port};
  };
  state_.lids.clear();
  for (const Host& host : hosts) {
    if (!host.up) continue;
    const SmPort& port = host.node.ports[1];
    nodes[host.lid] = host.node;
    plug(host.lid, 1, port.peer, port.peer_port, port.link);
    plug(port.peer, port.peer_port, host.lid, 1,
         Link::of(port.link.rate(), port.peer == narrow_sockets ? Mtu{4} : Mtu{5}));
    state_.lids[host.node.guid] = host.lid;
    for (const Guid alias : host.node.aliases) state_.lids[alias] = host.lid;
  }
  for (const Trunk& trunk : trunks) {
    if (!trunk.up) continue;
    plug(trunk.lower, trunk.lower_port, trunk.upper, trunk.upper_port, trunk.link);
    plug(trunk.upper, trunk.upper_port, trunk.lower, trunk.lower_port, trunk.link);
  }
}

void SwitchedFabric::route() {
  const std::map<Lid, SmNode>& nodes = state_.view.nodes;
  auto routing = std::make_shared<Routing>(Routing{.seed = routing_seed, .missing = missing_route});
  auto distances = std::make_shared<Distances>(Distances{engine});
  routing->places.resize(nodes.rbegin()->first.value + (size_t{1} << hosts.front().node.lmc));
  for (const auto& [lid, level] : levels_) {
    routing->places[lid.value] = {static_cast<uint32_t>(distances->levels.size())};
    distances->levels.push_back(level);
  }
  for (const auto& [lid, level] : levels_) {
    std::vector<uint32_t>& peers = distances->peers.emplace_back();
    for (const SmPort& port : nodes.at(lid).ports)
      peers.push_back(routing->places[port.peer.value].of_switch);
  }
  for (const auto& [lid, node] : nodes) {
    for (size_t i = 0; !node.is_switch && i < size_t{1} << node.lmc; ++i)
      routing->places[lid.value + i] = {routing->places[node.ports[1].peer.value].of_switch,
                                        node.ports[1].peer_port};
  }
  if (!distances_ || distances_->engine != engine || distances_->peers != distances->peers) {
    distances->hops.resize(levels_.size());
    for (uint32_t i = 0; i < levels_.size(); ++i) {
      if (distances->levels[i] == 0) distances->measure(i);
    }
    distances_ = std::move(distances);
  }
  routing->distances = distances_;
  state_.view.route = [routing](Lid of_switch, Lid to) { return (*routing)(of_switch, to); };
  state_.view.qos = policy.has_value();
  state_.policy = policy.value_or(PolicyRules{});
}

void SwitchedFabric::activate() {
  for (auto& [lid, node] : state_.view.nodes) {
    for (SmPort& port : node.ports) {
      if (port.peer) port.state = SmPort::kActive;
    }
  }
}

void SwitchedFabric::set_aliases(size_t host, const std::vector<Guid>& aliases) {
  const Lid lid = hosts[host].lid;
  hosts[host].node.aliases = aliases;
  const auto known = state_.view.nodes.find(lid);
  if (known == state_.view.nodes.end() || known->second.guid != hosts[host].node.guid) return;
  for (const Guid alias : std::exchange(known->second.aliases, aliases)) state_.lids.erase(alias);
  for (const Guid alias : aliases) state_.lids[alias] = lid;
  ++state_.view.activity;
  announce();
}

void SwitchedFabric::swap_cables(Host& one, Host& other) {
  std::swap(one.node.ports[1].peer, other.node.ports[1].peer);
  std::swap(one.node.ports[1].peer_port, other.node.ports[1].peer_port);
}

void SwitchedFabric::swap_upper_ends(Trunk& one, Trunk& other) {
  std::swap(one.upper, other.upper);
  std::swap(one.upper_port, other.upper_port);
}

void SwitchedFabric::set_quirk(std::function<void(PathRecord&)> quirk) {
  state_.quirk = std::move(quirk);
  announce();
}

}  // namespace acmd::sim
