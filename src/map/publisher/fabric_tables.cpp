#include "map/publisher/fabric_tables.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr size_t kBlockOffset = 8;  // In each record that holds a block.
constexpr size_t kRouteBlocks = 0xC000 / kLidsPerBlock;
constexpr uint16_t kTavorDevice = 23108;

Lid lid_of(Bytes record) { return {load_be<uint16_t>(record, 0)}; }

}  // namespace

Node::Port* Node::port(uint8_t port_number) {
  if (!is_switch()) return &ports.front();
  return port_number < ports.size() ? &ports[port_number] : nullptr;
}

const Node* FabricTables::find(Lid lid) const {
  const auto found = nodes_.find(lid);
  return found == nodes_.end() ? nullptr : &found->second;
}

const FabricTables::RouteBlock* FabricTables::routes(Lid lid, size_t block) const {
  const auto found = routes_.find({lid, static_cast<uint16_t>(block)});
  return found == routes_.end() ? nullptr : &found->second;
}

void FabricTables::forget_routes() {
  routes_.clear();
  for (auto& [lid, node] : nodes_) node.cables_current = false;
}

bool FabricTables::is_leaf(const Node& node) const {
  return node.is_switch() && std::ranges::any_of(node.ports, [this](const Node::Port& port) {
           const Node* const peer = port.peer.lid ? find(port.peer.lid) : nullptr;
           return peer != nullptr && !peer->is_switch();
         });
}

template <class Visit>
void FabricTables::each_covered(const Piece& piece, Visit visit) {
  if (!piece.lid) {
    for (auto& [lid, node] : nodes_) visit(lid, node);
  } else if (Node* const node = find_mutable(piece.lid)) {
    visit(piece.lid, *node);
  }
}

void FabricTables::apply(const Piece& piece, std::span<const Bytes> records, bool keep_routes) {
  switch (piece.table) {
    case Table::nodes: return apply_nodes(records);
    case Table::ports: return apply_ports(piece, records);
    case Table::links: return apply_links(piece, records);
    case Table::pkeys: return apply_blocks(piece, records, &Node::pkeys);
    case Table::guids: return apply_blocks(piece, records, &Node::aliases);
    case Table::routes: return apply_routes(piece, records, keep_routes);
  }
}

void FabricTables::apply_nodes(std::span<const Bytes> records) {
  // While the SM gives out LIDs, two ports can have the same. Neither then counts.
  std::map<Lid, Bytes> listed;
  for (const Bytes record : records) {
    if (!lid_of(record).is_unicast()) continue;
    if (const auto [entry, is_new] = listed.emplace(lid_of(record), record); !is_new) entry->second = {};
  }
  for (auto each = nodes_.begin(); each != nodes_.end();) {
    const auto found = listed.find(each->first);
    if (found != listed.end() && !found->second.empty() &&
        NodeRecord::load(found->second).port_guid == each->second.guid) {
      ++each;
      continue;
    }
    for (Node::Port& port : each->second.ports) {
      if (port.peer.lid) changed.insert(port.peer.lid);
      unplug(each->second, each->first, port);
    }
    each = nodes_.erase(each);
  }
  for (const auto& [lid, bytes] : listed) {
    if (bytes.empty()) continue;
    NodeRecord record = NodeRecord::load(bytes);
    if (!record.port_guid) continue;
    const auto [entry, is_new] = nodes_.try_emplace(lid);
    Node& node = entry->second;
    node.description = std::move(record.description);
    if (!is_new) continue;
    node.guid = record.port_guid;
    node.type = bytes[6];
    node.number = record.port_number;
    node.pkey_capacity = load_be<uint16_t>(bytes, 32);
    node.is_tavor = load_be<uint16_t>(bytes, 34) == kTavorDevice;
    node.ports.resize(node.is_switch() ? bytes[7] + 1U : 1U);
    changed.insert(lid);
  }
}

void FabricTables::apply_ports(const Piece& piece, std::span<const Bytes> records) {
  each_covered(piece, [&](Lid, Node& node) {
    for (Node::Port& port : node.ports) {
      if (!piece.index || *piece.index == node.number_of(port)) port.info = {};
    }
  });
  for (const Bytes record : records) {
    Node* const node = find_mutable(lid_of(record));
    if (Node::Port* const port = node != nullptr ? node->port(record[2]) : nullptr)
      port->info = PortRecord::load(record);
  }
}

void FabricTables::compare(std::span<const CableEnd> expected, std::span<const Bytes> records) {
  std::vector<CableEnd> found;
  for (const Bytes record : records) {
    const Node* const node = find(lid_of(record));
    const Node::Port* const port = node != nullptr ? node->port(record[2]) : nullptr;
    if (port == nullptr) continue;
    found.push_back({lid_of(record), static_cast<uint8_t>(node->number_of(*port))});
    if (port->info != PortRecord::load(record)) changed.insert(lid_of(record));
  }
  std::sort(found.begin(), found.end());
  for (const CableEnd port : expected) {
    if (!std::binary_search(found.begin(), found.end(), port)) changed.insert(port.lid);
  }
}

void FabricTables::unplug(Node& node, Lid lid, Node::Port& port) {
  const CableEnd end = std::exchange(port.peer, {});
  Node* const peer = end.lid ? find_mutable(end.lid) : nullptr;
  if (peer == nullptr) return;
  peer->port(end.port)->peer = {};
  if (node.is_switch() && peer->is_switch()) cut_off.insert({lid, end.lid});
}

// Both ends of a cable always name each other.
void FabricTables::apply_links(const Piece& piece, std::span<const Bytes> records) {
  absl::flat_hash_map<const Node::Port*, bool> listed;
  for (const Bytes record : records) {
    const CableEnd from{lid_of(record), record[2]};
    const CableEnd to{{load_be<uint16_t>(record, 4)}, record[3]};
    Node* const near = find_mutable(from.lid);
    Node* const far = find_mutable(to.lid);
    Node::Port* const near_port = near != nullptr ? near->port(from.port) : nullptr;
    Node::Port* const far_port = far != nullptr ? far->port(to.port) : nullptr;
    if (near_port == nullptr || far_port == nullptr || near_port == far_port) continue;
    listed[near_port] = true;
    if (near_port->peer == to) continue;
    if (near_port->peer.lid || far_port->peer.lid)
      recabled.insert({from.lid, to.lid, near_port->peer.lid, far_port->peer.lid});
    unplug(*near, from.lid, *near_port);
    unplug(*far, to.lid, *far_port);
    near_port->peer = to;
    far_port->peer = from;
  }
  each_covered(piece, [&](Lid lid, Node& node) {
    node.cables_current = true;
    for (Node::Port& port : node.ports) {
      if (!listed.contains(&port)) unplug(node, lid, port);
    }
  });
}

// OpenSM puts a P_Key block's number in the host's byte order, so a node's blocks are counted as they come.
template <class Entry>
void FabricTables::apply_blocks(const Piece& piece, std::span<const Bytes> records,
                                std::vector<std::pair<uint16_t, Entry>> Node::*list) {
  each_covered(piece, [&](Lid, Node& node) {
    std::erase_if(node.*list, [&](const auto& entry) { return !piece.index || entry.first == *piece.index; });
  });
  Lid last;
  uint16_t block = 0;
  for (const Bytes record : records) {
    const bool same_node = std::exchange(last, lid_of(record)) == lid_of(record);
    block = piece.index.value_or(same_node ? block + 1 : 0);
    Node* const node = find_mutable(last);
    for (size_t offset = kBlockOffset; node != nullptr && offset < record.size(); offset += sizeof(Entry)) {
      const Entry entry{load_be<decltype(Entry::value)>(record, offset)};
      if (entry) (node->*list).emplace_back(block, entry);
    }
    if (node != nullptr)
      std::erase_if(node->aliases, [node](const auto& alias) { return alias.second == node->guid; });
  }
}

void FabricTables::apply_routes(const Piece& piece, std::span<const Bytes> records, bool keep) {
  // A switch has no route to a LID above its table's end, and the SA leaves such blocks out.
  RouteBlock nowhere;
  nowhere.fill(kNoRoute);
  const size_t blocks =
      nodes_.empty() ? 0 : std::min(nodes_.rbegin()->first.value / kLidsPerBlock + 3, kRouteBlocks);
  const size_t first = piece.index.value_or(0);
  const size_t end = piece.index ? first + 1 : blocks;
  each_covered(piece, [&](Lid lid, Node& node) {
    if (!node.is_switch()) return;
    node.routed.resize(std::max(node.routed.size(), end));
    for (size_t block = first; block < end; ++block) {
      node.routed[block] = 0;
      if (keep) routes_[{lid, static_cast<uint16_t>(block)}] = nowhere;
    }
  });
  for (const Bytes record : records) {
    Node* const node = find_mutable(lid_of(record));
    const auto block = load_be<uint16_t>(record, 2);
    if (node == nullptr || block >= node->routed.size()) continue;
    const Bytes entries = record.subspan(kBlockOffset);
    for (size_t i = 0; i < kLidsPerBlock; ++i) node->routed[block] |= uint64_t{entries[i] != kNoRoute} << i;
    if (keep) std::ranges::copy(entries, routes_[{lid_of(record), block}].begin());
  }
}

}  // namespace acmd::publisher
