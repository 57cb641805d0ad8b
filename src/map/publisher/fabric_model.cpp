#include "map/publisher/fabric_model.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace acmd::publisher {
namespace {

template <class... Values>
void mix(size_t& hash, Values... values) {
  const std::tuple all{hash, values...};
  hash = absl::Hash<std::remove_const_t<decltype(all)>>{}(all);
}

// Nothing where either end is not active.
Capacity cable_capacity(const Node& node, const Node::Port& port, const Node& peer) {
  const Node::Port& far = *peer.port(port.peer.port);
  return port.active() && far.active() ? narrower(node.capacity(port), peer.capacity(far)) : Capacity{};
}

bool covers(const std::vector<Interval>& intervals, uint64_t number) {
  return std::ranges::any_of(intervals,
                             [number](Interval each) { return each.first <= number && number <= each.last; });
}

}  // namespace

FabricModel::FabricModel(const FabricTables& tables, Lid sm_lid) {
  std::map<Lid, uint32_t> switch_at;
  for (const auto& [lid, node] : tables.nodes()) {
    if (!node.is_switch()) continue;
    switch_at[lid] = static_cast<uint32_t>(switches_.size());
    switches_.push_back({lid, &node});
  }
  const bool back_to_back = switches_.empty();
  if (back_to_back) switches_.emplace_back();

  unsigned next_free_lid = 0;
  for (const auto& [lid, node] : tables.nodes()) {
    const Node::Port& port = node.ports.front();
    EndPort end{.lid = lid, .lmc = port.info.lmc, .node = &node, .own = node.capacity(port)};
    if (node.is_switch()) {
      if (lid != sm_lid) continue;
      end.leaf = switch_at.at(lid);
      end.link = end.own;
    } else if (const Node* const peer = tables.find(port.peer.lid);
               peer != nullptr && peer->is_switch() != back_to_back) {
      end.leaf = back_to_back ? 0 : switch_at.at(port.peer.lid);
      end.link = cable_capacity(node, port, *peer);
    }
    if (!end.link || lid.base(end.lmc) != lid || lid.value < next_free_lid) continue;
    next_free_lid = lid.value + static_cast<unsigned>(end.lids());
    widest_host_ = wider(widest_host_, end.link);
    widest_own_mtu_ = std::max(widest_own_mtu_, end.own.mtu);
    switches_[end.leaf].hosts.push_back(static_cast<uint32_t>(ports_.size()));
    ports_.push_back(end);
    mix(ports_hash_, lid, node.guid, port.peer.lid, end.link.rank, end.link.mtu);
  }
  add_trunks(tables, switch_at);
}

void FabricModel::add_trunks(const FabricTables& tables, const std::map<Lid, uint32_t>& switch_at) {
  for (Switch& each : switches_) {
    if (each.node == nullptr) continue;
    each.trunks.resize(each.node->ports.size());
    for (size_t number = 1; number < each.trunks.size(); ++number) {
      const Node::Port& port = each.node->ports[number];
      const auto peer = switch_at.find(port.peer.lid);
      if (peer == switch_at.end()) continue;
      const Capacity capacity =
          narrower(cable_capacity(*each.node, port, *tables.find(peer->first)), widest_host_);
      each.trunks[number] = {peer->second, capacity};
      each.neighbours.push_back(peer->second);
      usual_route_ = wider(usual_route_, capacity);
      mix(trunks_hash_, each.lid, number, peer->first, capacity.rank, capacity.mtu);
    }
    std::sort(each.neighbours.begin(), each.neighbours.end());
    each.neighbours.erase(std::unique(each.neighbours.begin(), each.neighbours.end()), each.neighbours.end());
  }
}

bool FabricModel::sets_hosts_apart(const Switch& leaf) const {
  return std::ranges::any_of(leaf.hosts, [&](uint32_t host) {
    const EndPort& port = ports_[host];
    if (port.node->is_switch()) return false;
    const Node::Port& socket = *leaf.node->port(port.node->ports.front().peer.port);
    return holds_back(usual_route_, port.link) || socket.info.mtu < widest_own_mtu_;
  });
}

std::vector<uint32_t> PortTypes::of(const FabricModel& model, Lid sm_lid, std::span<const PortGroup> groups) {
  constexpr uint64_t kEndOfGroups = UINT64_MAX;
  std::map<std::pair<std::string_view, uint8_t>, size_t> namesakes;
  if (std::ranges::any_of(groups, [](const PortGroup& group) { return !group.names.empty(); })) {
    for (const EndPort& port : model.ports()) ++namesakes[{port.node->description, port.node->number}];
  }
  const bool by_partitions = std::ranges::any_of(groups, &PortGroup::names_partitions);

  std::vector<uint32_t> types;
  for (const EndPort& port : model.ports()) {
    const Node& node = *port.node;
    std::vector<uint64_t> traits{node.type, node.ports.front().info.rate_capabilities, port.lid == sm_lid,
                                 node.is_tavor};
    std::set<uint64_t> partitions;
    for (const auto& [block, pkey] : node.pkeys) partitions.insert(pkey.limited().value);
    bool ambiguous = false;
    for (size_t i = 0; i < groups.size(); ++i) {
      const PortGroup& group = groups[i];
      const bool named = group.names.contains({node.description, node.number});
      ambiguous = ambiguous || (named && namesakes[{node.description, node.number}] > 1);
      if (named || covers(group.guids, node.guid.value) ||
          std::ranges::any_of(partitions, [&](uint64_t pkey) { return covers(group.pkeys, pkey); })) {
        traits.push_back(i);
      }
    }
    // Of the nodes that share a description, OpenSM takes one.
    traits.insert(traits.end(), {kEndOfGroups, ambiguous ? node.guid.value : 0});
    if (by_partitions) traits.insert(traits.end(), partitions.begin(), partitions.end());
    types.push_back(
        numbers_.try_emplace(std::move(traits), static_cast<uint32_t>(numbers_.size())).first->second);
  }
  return types;
}

}  // namespace acmd::publisher
