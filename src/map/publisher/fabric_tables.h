// The publisher's copy of the SA's tables.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "map/publisher/records.h"

namespace acmd::publisher {

struct CableEnd {
  auto operator<=>(const CableEnd&) const = default;

  Lid lid;  // Zero where there is no cable.
  uint8_t port = 0;
};

// What has a base LID: a switch, or one port of any other node.
struct Node {
  static constexpr uint8_t kSwitch = 2;

  struct Port {
    bool active() const { return info.state == PortRecord::kActive; }

    PortRecord info;  // With a state of zero until it is read.
    CableEnd peer;
  };

  bool is_switch() const { return type == kSwitch; }
  Port* port(uint8_t port_number);
  const Port* port(uint8_t port_number) const { return const_cast<Node*>(this)->port(port_number); }
  size_t number_of(const Port& of) const {
    return is_switch() ? static_cast<size_t>(&of - ports.data()) : number;
  }
  Capacity capacity(const Port& of) const { return of.info.capacity(ports.front().info); }

  Guid guid;
  uint8_t type = 0;
  uint8_t number = 0;  // Of the port, unless it is a switch.
  uint16_t pkey_capacity = 0;
  std::string description;  // Raw: whatever root on that host has set.
  std::vector<Port> ports;  // A switch's by their numbers, or else the one.
  // The entries that are in use, each with its block's number.
  std::vector<std::pair<uint16_t, PKey>> pkeys;
  std::vector<std::pair<uint16_t, Guid>> aliases;
  // For each block of the forwarding table, a bit for each LID that had a route when it was last read.
  std::vector<uint64_t> routed;
  // Its links were read after the last sweep. Two cables that are swapped within a sweep show nowhere else.
  bool cables_current = false;
  bool is_tavor = false;  // OpenSM's enable_quirks lowers its MTU (sa_path_rec_is_tavor_port()).
};

class FabricTables {
 public:
  using RouteBlock = std::array<uint8_t, kLidsPerBlock>;

  // The records take the place of all that the piece covers. Forwarding tables are large and any sweep can
  // change them, so their entries stay only with `keep_routes`, and until forget_routes().
  void apply(const Piece& piece, std::span<const Bytes> records, bool keep_routes);
  // Notes the nodes whose ports are not as a filter has found them.
  // `expected` are those that the filter matches in the copy.
  void compare(std::span<const CableEnd> expected, std::span<const Bytes> records);
  // Also that any node's cables are current.
  void forget_routes();

  const std::map<Lid, Node>& nodes() const { return nodes_; }
  const Node* find(Lid lid) const;
  const RouteBlock* routes(Lid lid, size_t block) const;
  // Whether hosts hang on the switch.
  bool is_leaf(const Node& node) const;

  // Nodes that are new, or differ from the copy. The caller clears these two.
  std::set<Lid> changed;
  // Switches that have lost a cable to another switch.
  std::set<Lid> cut_off;
  // Nodes whose cables have been found to lead elsewhere. The caller clears this too.
  std::set<Lid> recabled;

 private:
  Node* find_mutable(Lid lid) { return const_cast<Node*>(find(lid)); }
  template <class Visit>
  void each_covered(const Piece& piece, Visit visit);
  void apply_nodes(std::span<const Bytes> records);
  void apply_ports(const Piece& piece, std::span<const Bytes> records);
  void apply_links(const Piece& piece, std::span<const Bytes> records);
  template <class Entry>
  void apply_blocks(const Piece& piece, std::span<const Bytes> records,
                    std::vector<std::pair<uint16_t, Entry>> Node::*list);
  void apply_routes(const Piece& piece, std::span<const Bytes> records, bool keep);
  void unplug(Node& node, Lid lid, Node::Port& port);

  std::map<Lid, Node> nodes_;
  absl::flat_hash_map<std::pair<Lid, uint16_t>, RouteBlock> routes_;
};

}  // namespace acmd::publisher
