// Hosts, devices and ports, as the hardware holds them: the SM's Sets change them, and changes raise events.
#pragma once

#include <infiniband/verbs.h>

#include <set>

#include "tool/loop.h"
#include "tool/topology.h"

namespace lab {

struct Host;
struct Device;

// Whether the P_Keys are of one partition, and at least one is a full member's.
bool may_talk(uint16_t a, uint16_t b);

struct Port {
  Device& device;
  uint32_t index;  // In the whole lab.
  uint8_t number;
  std::optional<Cable> cable;
  bool plugged = cable.has_value();
  PortInfo info;
  std::map<size_t, uint64_t> alias_guids;  // By their index in the GUID table.

  Host& host() const;
  bool active() const { return info.state == IBV_PORT_ACTIVE && !info.ethernet; }
  uint16_t lid_with(uint8_t path_bits) const;
  bool has_gid(const Gid& gid) const;
  // The entry of its table that lets in a packet with that P_Key.
  std::optional<uint16_t> pkey_index_for(uint16_t pkey) const;
  // HOST:DEVICE:PORT
  std::string name() const;
  void raise(ibv_event_type type) const;
};

struct Device {
  enum class State { working, failed, absent };

  Host& host;
  size_t node;
  DeviceInfo info;
  std::vector<Port*> ports;
  State state = State::working;
  std::vector<std::weak_ptr<Connection>> listeners;  // For events.
  std::vector<std::weak_ptr<Connection>> streams;    // Of every kind; they close when it fails.

  void raise(ibv_event_type type, unsigned port) const;
};

struct Host {
  std::string name;
  unsigned number;  // From 1.
  std::vector<Device*> devices;

  std::vector<Port*> ports() const;
  // The first with a cable.
  Port& main_port() const;
};

class Fabric {
 public:
  explicit Fabric(Topology nodes);

  Host& host(std::string_view name);
  // HOST, HOST:DEVICE, HOST:DEVICE:PORT, or HOST:PORT on its first device.
  std::vector<Port*> find_ports(const std::string& target);
  // The first of those that has a cable.
  Port& find_port(const std::string& target);
  // Only an active port answers to its LIDs.
  Port* port_at(uint16_t lid) const;
  // Whether plugged cables lead from one to the other.
  bool connected(const Port& a, const Port& b) const { return island_of(a) == island_of(b); }
  // Takes one end of a cable between two switches.
  void set_trunk(size_t node, unsigned number, bool plugged);

  // Applies a directed-route Set from the SM on node `origin`. Returns the port if told to register again.
  Port* apply(size_t origin, View mad);
  void set_state(Port& port, ibv_port_state state);
  uint32_t new_handle() { return ++handles_; }

  const Topology topology;
  std::deque<Host> hosts;
  std::deque<Device> devices;
  std::deque<Port> ports;
  uint16_t sm_lid = 0;
  std::unordered_map<uint16_t, Gid> phantoms;  // By LID: ports that do nothing but answer probes.

 private:
  void add_device(size_t node);
  bool set_port_info(Port& port, View data);
  void find_islands();
  size_t island_of(const Port& port) const;

  std::map<std::string, Host*, std::less<>> by_name_;
  std::vector<Device*> by_node_;
  std::vector<Port*> by_lid_;
  std::set<std::pair<size_t, unsigned>> unplugged_trunks_;  // Both ends: the switch, and its port.
  std::vector<size_t> islands_;  // For each switch, the first switch that it reaches.
  uint32_t handles_ = 0;
};

}  // namespace lab
