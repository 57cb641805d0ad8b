// Hosts, devices and ports, as the hardware holds them: the SM's Sets change them, and changes raise events.
#pragma once

#include <infiniband/verbs.h>

#include "tool/loop.h"
#include "tool/topology.h"

namespace lab {

struct Host;
struct Device;

struct Port {
  Device& device;
  uint32_t index;  // In the whole lab.
  uint8_t number;
  std::optional<Cable> cable;
  bool plugged = cable.has_value();
  PortInfo info;

  Host& host() const;
  bool active() const { return info.state == IBV_PORT_ACTIVE && !info.ethernet; }
  uint16_t lid_with(uint8_t path_bits) const;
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

  // Applies a directed-route Set from the SM on node `origin`. Returns the port if told to register again.
  Port* apply(size_t origin, View mad);
  void set_state(Port& port, ibv_port_state state);
  uint32_t new_handle() { return ++handles_; }

  const Topology topology;
  std::deque<Host> hosts;
  std::deque<Device> devices;
  std::deque<Port> ports;
  uint16_t sm_lid = 0;

 private:
  void add_device(size_t node);
  bool set_port_info(Port& port, View data);

  std::map<std::string, Host*, std::less<>> by_name_;
  std::vector<Device*> by_node_;
  std::vector<Port*> by_lid_;
  uint32_t handles_ = 0;
};

}  // namespace lab
