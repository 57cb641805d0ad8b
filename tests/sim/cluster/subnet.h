// The simulated fabric: its ports, the paths between them, and datagrams. It is the truth that tests compare
// answers with.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/options.h"
#include "ib/path.h"
#include "interfaces/fabric.h"
#include "interfaces/ip_stack.h"
#include "protocol/peer.h"
#include "tests/sim/cluster/wire.h"

namespace acmd::sim {

inline constexpr uint64_t kPrefix = 0xFE80'0000'0000'0000;

class QueuePair;
struct Datagram;

struct Port {
  size_t index = 0;
  PortInfo info;  // Change its LID and GID through the subnet.
  std::string description;
  std::optional<Rate> bottleneck;  // A slow link on the routes to and from it.
  std::vector<InterfaceAddress> interfaces;
  std::function<void(PortEvent)> on_event;
  SaLink::Receiver sa_receiver;
  bool takes_reports = false;
  bool answers_probes = true;
  size_t probes_sent = 0;
  std::vector<QueuePair*> queue_pairs;
  std::vector<Port*> functions;  // Virtual functions, which have this port's LID.

  // Each sees what the port's daemon sends or is about to get.
  std::function<void(Bytes message)> tap_sa_requests;
  std::function<void(Bytes message)> tap_from_sa;
  std::function<void(const Datagram&)> tap_from_peers;
};

// The first rule that matches a question sets its SL.
struct QosRule {
  bool operator==(const QosRule&) const = default;

  std::optional<ServiceIdRange> service_ids;
  std::optional<uint16_t> qos_class;
  std::optional<uint8_t> tclass;  // OpenSM has no such rule, but the specification lets an SA have one.
  uint8_t sl = 0;
};

struct Group {
  bool has(const Port& port) const { return port.index < join_states.size() && join_states[port.index] != 0; }

  Lid mlid;
  std::vector<uint8_t> record;
  std::vector<uint8_t> join_states;  // By port index.
  size_t members = 0;
};

struct Datagram {
  bool multicast() const { return route.queue_pair == PeerRoute::kMulticastQueuePair; }

  PeerSender sender;
  PeerRoute route;
  PKey pkey;
  std::vector<uint8_t> bytes;
  TimePoint sent;
};

class Subnet {
 public:
  Subnet(Scheduler& scheduler, uint8_t lmc) : wire(scheduler), lmc_(lmc) {}

  // It is down, and has a GID and a LID of its own.
  Port& add_port(PortInfo info);
  std::deque<Port>& ports() { return ports_; }
  // Active ports only.
  Port* port_at(Lid lid) const;
  Port* port_with(Gid gid) const;
  Lid unused_lid();
  Gid unused_gid();
  // Neither raises an event. A port that had the LID before must be given another.
  void set_lid(Port& port, Lid lid);
  void set_gid(Port& port, Gid gid);
  // Makes `function` a virtual function of `port`: it has that port's LID from now on, and needs a GRH.
  void share_lid(Port& port, Port& function);

  // The best path between two ports for the query's partition and constraints, as OpenSM gives it.
  std::optional<PathRecord> path(const Port& from, const Port& to, const PathQuery& query) const;
  // The same, between the ends that the query names.
  std::optional<PathRecord> path(const PathQuery& query) const;
  Port* end_of(Gid gid, Lid lid) const;

  std::unique_ptr<PeerLink> open_queue_pair(Port& port, uint16_t pkey_index, PeerLink::Receiver receiver);
  void send(Datagram datagram);
  // A group goes with its last member.
  void set_join_state(Gid mgid, const Port& port, uint8_t state);
  void leave_all_groups(const Port& port);

  Wire wire;
  Faults peer_faults;
  Faults probe_faults;
  std::optional<std::vector<QosRule>> qos;
  Lifetime lifetime{18};
  std::map<Gid, Group> groups;
  size_t multicasts = 0;
  size_t unicasts = 0;
  // Sees each datagram as it is sent.
  std::function<void(const Datagram&)> tap;
  // Where set, a multicast goes only to the members among the ports that this gives.
  std::function<std::vector<Port*>(const Datagram&)> audience;

 private:
  void spread(const std::shared_ptr<const Datagram>& datagram);

  uint8_t lmc_;
  std::deque<Port> ports_;
  absl::flat_hash_map<Lid, Port*> by_lid_;
  absl::flat_hash_map<Gid, Port*> by_gid_;
  uint16_t lids_given_ = 8;  // Those below are for subnet managers.
  uint64_t guids_given_ = 0;
  uint32_t queue_pairs_given_ = 0;
};

// As Subnet::path(), for ports and a policy that need not be the subnet's present ones.
std::optional<PathRecord> best_path(const Port& from, const Port& to, const PathQuery& query,
                                    const std::optional<std::vector<QosRule>>& qos, Lifetime lifetime);

// Gives a datagram to those of the port's queue pairs that would take it.
void deliver(const Port& port, const Datagram& datagram);
uint32_t first_queue_pair(const Port& port);

}  // namespace acmd::sim
