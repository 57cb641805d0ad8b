#include "map/publisher/routes.h"

#include <algorithm>
#include <bit>

namespace acmd::publisher {
namespace {

constexpr unsigned kMostHops = 64;  // As in OpenSM.

// Calls `visit` with the number of each bit that is set.
template <class Visit>
void each_bit(uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

const Switch::Trunk* trunk_at(const Switch& from, uint8_t port) {
  return port < from.trunks.size() && from.trunks[port] ? &from.trunks[port].value() : nullptr;
}

}  // namespace

Routes::Routes(const FabricTables& tables, const FabricModel& model)
    : tables_(tables), model_(model), has_gaps_(model.switches().size()) {
  for (const EndPort& port : model.ports()) {
    port_at_.resize(port.lid.value);
    port_at_.resize(port.lid.value + port.lids(), &port);
  }
  live_.resize(port_at_.size() / kLidsPerBlock + 1);
  for (size_t lid = 0; lid < port_at_.size(); ++lid) {
    live_[lid / kLidsPerBlock] |= uint64_t{port_at_[lid] != nullptr} << lid % kLidsPerBlock;
  }
  routed_ = live_;
  column_of_.resize(live_.size() * kLidsPerBlock);
  columns_.emplace_back();
  if (model.switches().size() < 2) return;

  for (uint32_t i = 0; i < model.switches().size(); ++i) {
    const Switch& each = model.switches()[i];
    if (!each.hosts.empty()) leaves_.push_back(i);
    const auto slow = [&](const auto& trunk) { return trunk && trunk->capacity != model.usual_route(); };
    if (std::ranges::any_of(each.trunks, slow)) before_slow_trunks_.push_back(i);
  }
  std::map<Column, uint32_t> numbers{{Column{}, 0}};
  for (size_t block = 0; block < live_.size(); ++block) {
    if (live_[block] != 0) add_block(block, numbers);
  }
  for (const uint32_t index : leaves_) {
    const Switch& leaf = model.switches()[index];
    if (!leaf.node->cables_current && (has_gaps_[index] || model.sets_hosts_apart(leaf)))
      lacking_.leaves.insert(leaf.lid);
  }
}

uint64_t Routes::routed_by(uint32_t leaf, size_t block) const {
  const std::vector<uint64_t>& routed = model_.switches()[leaf].node->routed;
  return block < routed.size() ? routed[block] : 0;
}

// A capacity only ever falls, so this ends even where the routes form a loop.
std::map<uint32_t, Routes::Capacities> Routes::trace(size_t block, uint64_t& unknown) {
  Capacities usual;
  usual.fill(model_.usual_route());
  std::map<uint32_t, Capacities> traced;
  std::map<uint32_t, uint64_t> todo;
  for (const uint32_t each : before_slow_trunks_) todo[each] = live_[block];
  // Others may route through a leaf that has no route itself.
  for (const uint32_t leaf : leaves_) {
    if (const uint64_t gaps = routed_[block] & ~routed_by(leaf, block)) todo[leaf] |= gaps;
  }
  while (!todo.empty()) {
    for (const auto& entry : std::exchange(todo, {})) {
      const uint32_t index = entry.first;
      const Switch& from = model_.switches()[index];
      const FabricTables::RouteBlock* const ports = tables_.routes(from.lid, block);
      if (ports == nullptr || !from.node->cables_current) {
        lacking_.blocks[from.lid].insert(static_cast<uint16_t>(block));
        unknown |= entry.second;
        continue;
      }
      uint64_t fallen = 0;
      each_bit(entry.second, [&](size_t i) {
        const Switch::Trunk* const trunk = trunk_at(from, (*ports)[i]);
        if (trunk == nullptr && (*ports)[i] != kNoRoute) return;
        const auto next = trunk != nullptr ? traced.find(trunk->peer) : traced.end();
        const Capacity capacity = narrower(trunk != nullptr ? trunk->capacity : Capacity{},
                                           (next == traced.end() ? usual : next->second)[i]);
        if (capacity == usual[i]) return;
        Capacity& held = traced.try_emplace(index, usual).first->second[i];
        if (std::exchange(held, capacity) != capacity) fallen |= uint64_t{1} << i;
      });
      if (fallen == 0) continue;
      for (const uint32_t neighbour : from.neighbours) todo[neighbour] |= fallen;
    }
  }
  return traced;
}

void Routes::add_block(size_t block, std::map<Column, uint32_t>& numbers) {
  uint64_t anywhere = 0;
  for (const uint32_t leaf : leaves_) anywhere |= routed_by(leaf, block);
  routed_[block] &= anywhere;
  uint64_t unknown = 0;
  const std::map<uint32_t, Capacities> traced = trace(block, unknown);

  Columns columns;
  const auto lid_at = [block](size_t i) { return Lid{static_cast<uint16_t>(block * kLidsPerBlock + i)}; };
  for (const uint32_t leaf : leaves_) {
    const uint64_t gaps = live_[block] & ~routed_by(leaf, block);
    // What was read before the last sweep may have been mended since.
    if (const Lid lid = model_.switches()[leaf].lid; gaps != 0 && tables_.routes(lid, block) == nullptr)
      lacking_.blocks[lid].insert(static_cast<uint16_t>(block));
    each_bit(gaps & anywhere, [&](size_t i) {
      columns[i].unusual.emplace_back(leaf, Capacity{});
      has_gaps_[leaf] = true;
    });
    const auto found = traced.find(leaf);
    if (found == traced.end()) continue;
    each_bit(live_[block] & ~gaps, [&](size_t i) {
      if (found->second[i] == model_.usual_route()) return;
      columns[i].unusual.emplace_back(leaf, found->second[i]);
      if (!found->second[i]) has_gaps_[leaf] = true;
      count_crossings(leaf, lid_at(i), traced);
    });
  }
  each_bit(live_[block], [&](size_t i) {
    columns[i].unknown = (unknown >> i & 1) != 0;
    const auto [entry, is_new] =
        numbers.try_emplace(std::move(columns[i]), static_cast<uint32_t>(columns_.size()));
    if (is_new) columns_.push_back(entry->first);
    column_of_[lid_at(i).value] = entry->second;
  });
}

void Routes::count_crossings(uint32_t leaf, Lid lid, const std::map<uint32_t, Capacities>& traced) {
  const EndPort& to = *port_at_[lid.value];
  if (lid != to.lid) return;
  uint32_t at = leaf;
  for (unsigned hops = 0; hops < kMostHops && traced.contains(at); ++hops) {
    const Switch& from = model_.switches()[at];
    const uint8_t port = (*tables_.routes(from.lid, lid.value / kLidsPerBlock))[lid.value % kLidsPerBlock];
    const Switch::Trunk* const trunk = trunk_at(from, port);
    if (trunk == nullptr) return;
    at = trunk->peer;
    if (trunk->capacity == model_.usual_route() || !trunk->capacity) continue;
    const auto slowed = std::ranges::count_if(model_.switches()[leaf].hosts, [&](uint32_t host) {
      return holds_back(trunk->capacity, narrower(model_.ports()[host].link, to.link));
    });
    crossings_[std::min(CableEnd{from.lid, port}, from.node->ports[port].peer)] +=
        static_cast<uint64_t>(slowed);
  }
}

Capacity Routes::capacity(uint32_t leaf, const Column& to) const {
  const auto found =
      std::ranges::lower_bound(to.unusual, leaf, {}, [](const auto& each) { return each.first; });
  return found != to.unusual.end() && found->first == leaf ? found->second : model_.usual_route();
}

bool Routes::routed(Lid lid) const {
  return (routed_[lid.value / kLidsPerBlock] >> lid.value % kLidsPerBlock & 1) != 0;
}

bool Routes::Column::has_gap() const {
  return std::ranges::any_of(unusual, [](const auto& each) { return !each.second; });
}

std::vector<SlowCable> Routes::slow_cables(size_t most) const {
  std::map<Capacity, uint64_t> hosts;
  uint64_t all = 0;
  for (const EndPort& port : model_.ports()) {
    if (port.node->is_switch()) continue;
    ++hosts[port.link];
    ++all;
  }
  std::vector<std::pair<uint64_t, CableEnd>> slowed;
  slowed.reserve(crossings_.size());
  for (const auto& [end, paths] : crossings_) slowed.emplace_back(paths, end);
  // A host's cable counts where it is slower than most hosts'.
  for (const EndPort& port : model_.ports()) {
    uint64_t faster = 0;
    for (const auto& [link, count] : hosts) faster += holds_back(port.link, link) ? count : 0;
    if (!port.node->is_switch() && 2 * faster > all)
      slowed.emplace_back(2 * faster, CableEnd{port.lid, port.node->number});
  }
  std::sort(slowed.begin(), slowed.end(), [](const auto& one, const auto& next) {
    return std::tie(next.first, one.second) < std::tie(one.first, next.second);
  });

  std::vector<SlowCable> cables;
  for (const auto& [paths, end] : slowed) {
    if (paths == 0 || all < 2 || cables.size() == most) break;
    const Node& node = *tables_.find(end.lid);
    const Node::Port& port = *node.port(end.port);
    const Node& peer = *tables_.find(port.peer.lid);
    cables.push_back({{end.lid, end.port, node.description},
                      {port.peer.lid, port.peer.port, peer.description},
                      narrower(node.capacity(port), peer.capacity(*peer.port(port.peer.port))),
                      static_cast<double>(paths) / static_cast<double>(all * (all - 1))});
  }
  return cables;
}

}  // namespace acmd::publisher
