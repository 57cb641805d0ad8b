#include "tests/sim/cluster/subnet.h"

#include <algorithm>
#include <stdexcept>

namespace acmd::sim {
namespace {

PKey entry_for(const Port& port, PKey partition) {
  const auto index = port.info.pkey_index(partition);
  return index ? port.info.pkeys[*index] : PKey{};
}

bool may_talk(PKey one, PKey other) {
  return one && one.same_partition(other) && (one.is_full() || other.is_full());
}

std::optional<PKey> shared_partition(const Port& from, const Port& to, PKey wanted) {
  const auto shared = [&](PKey pkey) { return may_talk(entry_for(from, pkey), entry_for(to, pkey)); };
  if (wanted) return shared(wanted) ? std::optional{wanted} : std::nullopt;
  const auto found = std::ranges::find_if(from.info.pkeys, shared);
  return found == from.info.pkeys.end() ? std::nullopt : std::optional{*found};
}

// OpenSM lowers a value to meet "less than". For "exactly" it lowers all but a rate.
template <class Unit>
std::optional<Unit> selected(Unit most, const std::optional<Selected<Unit>>& wish) {
  if (!wish || wish->accepts(most)) return most;
  if (std::is_same_v<Unit, Rate> && wish->selector == Selector::exactly) return std::nullopt;
  return wish->highest_within(most);
}

Rate slower(Rate one, Rate other) { return one.mbps() <= other.mbps() ? one : other; }

bool matches(const QosRule& rule, const PathConstraints& wish) {
  return (!rule.service_ids || (wish.service_id && rule.service_ids->contains(*wish.service_id))) &&
         (!rule.qos_class || rule.qos_class == wish.qos_class) &&
         (!rule.tclass || rule.tclass == wish.tclass);
}

}  // namespace

class QueuePair final : public PeerLink {
 public:
  QueuePair(Subnet& subnet, Port& port, uint32_t number, uint16_t pkey_index, Receiver receiver)
      : subnet_(subnet),
        port_(port),
        number_(number),
        pkey_index_(pkey_index),
        receiver_(std::move(receiver)) {
    port_.queue_pairs.push_back(this);
  }
  ~QueuePair() override { std::erase(port_.queue_pairs, this); }

  void send(const PeerRoute& route, Bytes message) override {
    if (!port_.info.active()) return;
    subnet_.send(
        {{port_.info.gid, port_.info.lid, number_}, route, pkey(), {message.begin(), message.end()}});
  }

  void attach(Gid mgid, Lid mlid) override {
    if (!attached(mgid, mlid)) attached_.emplace_back(mgid, mlid);
  }

  void detach(Gid mgid, Lid mlid) override {
    if (std::erase(attached_, std::pair{mgid, mlid}) == 0)
      throw std::logic_error{"detached, but not attached"};
  }

  uint32_t number() const { return number_; }

  void offer(const Datagram& datagram) const {
    const PeerRoute& route = datagram.route;
    const bool ours = datagram.multicast() ? attached(route.gid, route.lid)
                                           : route.queue_pair == number_ && port_.info.has_gid(route.gid);
    if (!ours || !may_talk(pkey(), datagram.pkey)) return;
    if (!subnet_.wire.daemons_hang()) return read(datagram);
    subnet_.wire.on_waking([&port = port_, number = number_, datagram] {
      const auto found = std::ranges::find(port.queue_pairs, number, &QueuePair::number);
      if (found != port.queue_pairs.end()) (*found)->read(datagram);
    });
  }

 private:
  void read(const Datagram& datagram) const {
    if (port_.tap_from_peers) port_.tap_from_peers(datagram);
    PeerSender sender = datagram.sender;
    sender.multicast = datagram.multicast();
    receiver_(datagram.bytes, sender);
  }

  // A queue pair holds an index, so it follows whatever the table has there.
  PKey pkey() const { return pkey_index_ < port_.info.pkeys.size() ? port_.info.pkeys[pkey_index_] : PKey{}; }
  bool attached(Gid mgid, Lid mlid) const {
    return std::ranges::find(attached_, std::pair{mgid, mlid}) != attached_.end();
  }

  Subnet& subnet_;
  Port& port_;
  uint32_t number_;
  uint16_t pkey_index_;
  Receiver receiver_;
  std::vector<std::pair<Gid, Lid>> attached_;
};

Port& Subnet::add_port(PortInfo info) {
  Port& port = ports_.emplace_back(Port{.index = ports_.size(), .info = std::move(info)});
  port.info.lmc = lmc_;
  port.info.subnet_timeout = lifetime;
  set_lid(port, unused_lid());
  set_gid(port, unused_gid());
  port.info.device_guid = port.info.gid.guid;
  return port;
}

Port* Subnet::port_at(Lid lid) const {
  const auto found = by_lid_.find(lid.base(lmc_));
  return found != by_lid_.end() && found->second->info.active() ? found->second : nullptr;
}

Port* Subnet::port_with(Gid gid) const {
  const auto found = by_gid_.find(gid);
  return found != by_gid_.end() && found->second->info.active() ? found->second : nullptr;
}

Lid Subnet::unused_lid() { return {static_cast<uint16_t>(++lids_given_ << lmc_)}; }

Gid Subnet::unused_gid() { return {kPrefix, Guid{0x0002'C903'0000'0000 + ++guids_given_}}; }

void Subnet::set_lid(Port& port, Lid lid) {
  if (const auto old = by_lid_.find(port.info.lid); old != by_lid_.end() && old->second == &port) {
    by_lid_.erase(old);
  }
  port.info.lid = lid;
  by_lid_[lid] = &port;
  for (Port* function : port.functions) function->info.lid = lid;
}

void Subnet::share_lid(Port& port, Port& function) {
  by_lid_.erase(function.info.lid);
  function.info.lid = port.info.lid;
  function.info.grh_required = true;
  port.functions.push_back(&function);
}

void Subnet::set_gid(Port& port, Gid gid) {
  by_gid_.erase(port.info.gid);
  leave_all_groups(port);
  port.info.gid = gid;
  by_gid_[gid] = &port;
  for (InterfaceAddress& interface : port.interfaces) interface.gid = gid;
}

std::optional<PathRecord> Subnet::path(const Port& from, const Port& to, const PathQuery& query) const {
  return best_path(from, to, query, qos, lifetime);
}

std::optional<PathRecord> best_path(const Port& from, const Port& to, const PathQuery& query,
                                    const std::optional<std::vector<QosRule>>& qos, Lifetime lifetime) {
  if (!from.info.active() || !to.info.active()) return std::nullopt;
  const PathConstraints& wish = query.constraints;
  const bool loopback = &from == &to;
  Rate most = slower(from.info.rate, to.info.rate);
  if (!loopback) most = slower(most, slower(from.bottleneck.value_or(most), to.bottleneck.value_or(most)));

  const auto pkey = shared_partition(from, to, query.pkey);
  const auto mtu = selected(Mtu{std::min(from.info.mtu.code, to.info.mtu.code)}, wish.mtu);
  const auto rate = selected(most, wish.rate);
  const auto life = selected(loopback ? Lifetime{} : lifetime, wish.lifetime);
  if (!pkey || !mtu || !rate || !life) return std::nullopt;

  uint8_t sl = wish.sl.value_or(0);
  if (qos) {
    const auto rule = std::ranges::find_if(*qos, [&](const QosRule& each) { return matches(each, wish); });
    if (rule != qos->end()) sl = rule->sl;
    if (wish.sl && wish.sl != sl) return std::nullopt;
  }
  return PathRecord{.dgid = to.info.gid,
                    .sgid = from.info.gid,
                    .dlid = query.dlid ? query.dlid : to.info.lid,
                    .slid = query.slid ? query.slid : from.info.lid,
                    .pkey = *pkey,
                    .sl = sl,
                    .reversible = true,
                    .mtu = Selected<Mtu>::exactly(*mtu),
                    .rate = Selected<Rate>::exactly(*rate),
                    .lifetime = Selected<Lifetime>::exactly(*life)};
}

std::optional<PathRecord> Subnet::path(const PathQuery& query) const {
  const Port* from = end_of(query.sgid, query.slid);
  const Port* to = end_of(query.dgid, query.dlid);
  return from != nullptr && to != nullptr ? path(*from, *to, query) : std::nullopt;
}

Port* Subnet::end_of(Gid gid, Lid lid) const {
  Port* port = gid ? port_with(gid) : port_at(lid);
  return port != nullptr && (!lid || port->info.has_lid(lid)) ? port : nullptr;
}

std::unique_ptr<PeerLink> Subnet::open_queue_pair(Port& port, uint16_t pkey_index,
                                                  PeerLink::Receiver receiver) {
  return std::make_unique<QueuePair>(*this, port, 1 + ++queue_pairs_given_, pkey_index, std::move(receiver));
}

void Subnet::send(Datagram datagram) {
  datagram.sent = wire.now();
  if (tap) tap(datagram);
  const auto shared = std::make_shared<const Datagram>(std::move(datagram));
  if (shared->multicast()) {
    ++multicasts;
    wire.after(Wire::kLatency, [this, shared] { spread(shared); });
    return;
  }
  ++unicasts;
  wire.carry(peer_faults, [this, shared] {
    const Port* port = port_at(shared->route.lid);
    if (port == nullptr) return;
    deliver(*port, *shared);
    for (const Port* function : port->functions) deliver(*function, *shared);
  });
}

void Subnet::spread(const std::shared_ptr<const Datagram>& datagram) {
  const auto found = groups.find(datagram->route.gid);
  const Port* sender = port_with(datagram->sender.gid);
  if (found == groups.end() || sender == nullptr) return;
  const Group& group = found->second;
  if (group.mlid != datagram->route.lid || !group.has(*sender)) return;

  const auto reach = [&](const Port& port) {
    if (!group.has(port)) return;
    if (!peer_faults.any()) return deliver(port, *datagram);
    wire.carry(peer_faults, [&port, datagram] { deliver(port, *datagram); });
  };
  if (audience) {
    for (const Port* port : audience(*datagram)) reach(*port);
  } else {
    std::ranges::for_each(ports_, reach);
  }
}

void Subnet::set_join_state(Gid mgid, const Port& port, uint8_t state) {
  Group& group = groups.at(mgid);
  if (group.has(port)) --group.members;
  group.join_states.resize(ports_.size());
  group.join_states[port.index] = state;
  if (group.has(port)) ++group.members;
  if (group.members == 0) groups.erase(mgid);
}

void Subnet::leave_all_groups(const Port& port) {
  for (auto group = groups.begin(); group != groups.end();) set_join_state((group++)->first, port, 0);
}

void deliver(const Port& port, const Datagram& datagram) {
  if (!port.info.active()) return;
  for (const QueuePair* queue_pair : port.queue_pairs) queue_pair->offer(datagram);
}

uint32_t first_queue_pair(const Port& port) { return port.queue_pairs.at(0)->number(); }

}  // namespace acmd::sim
