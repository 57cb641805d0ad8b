#include "tool/datagrams.h"

#include "wire/mad.h"

namespace lab {
namespace {

constexpr uint8_t kReceivingStates = 0x3, kFullMemberStates = 0x9;

// An adapter also takes packets for its GUID under the default prefix (IBA 1.3, section 4.1.1).
bool accepts(const Port& port, const Gid& gid) {
  return port.has_gid(gid) || gid == PortInfo{.guid = port.info.guid}.gid();
}

}  // namespace

uint32_t Datagrams::open(Connection& connection, Device& device) {
  const auto entry = queue_pairs_.insert(queue_pairs_.end(), {connection, device, ++last_number_});
  connection.become([this, entry](Connection&, const Message& message) { handle(*entry, message); },
                    [this, entry] {
                      move(*entry, nullptr);
                      queue_pairs_.erase(entry);
                    });
  return entry->number;
}

void Datagrams::move(QueuePair& queue_pair, Port* port) {
  if (queue_pair.port) std::erase(on_port_[queue_pair.port->index], &queue_pair);
  queue_pair.port = port;
  if (port) on_port_[port->index].push_back(&queue_pair);
}

void Datagrams::handle(QueuePair& queue_pair, const Message& message) {
  if (message.op == Op::datagram && message.size >= sizeof(Datagram) && queue_pair.port) {
    transmit(queue_pair, message.as<Datagram>(), message.head().subspan(sizeof(Datagram)));
  } else if (message.op == Op::attach) {
    queue_pair.attachments.push_back(message.as<Attachment>());
  } else if (message.op == Op::detach) {
    std::erase(queue_pair.attachments, message.as<Attachment>());
  } else if (message.op == Op::queue_pair_state) {
    const auto& state = queue_pair.state = message.as<QueuePairState>();
    const auto& ports = queue_pair.device.ports;
    const bool placed = state.port >= 1 && state.port <= ports.size() && state.pkey_index < kPKeyTableSize;
    move(queue_pair, placed ? ports[state.port - 1U] : nullptr);
  }
}

void Datagrams::transmit(const QueuePair& from, Datagram datagram, View payload) {
  const Port& port = *from.port;
  datagram.sgid = port.info.gid();
  datagram.slid = port.lid_with(datagram.path_bits);
  datagram.source_qpn = from.number;
  datagram.pkey = port.info.pkeys[from.state.pkey_index];
  ledger_.datagram(port, datagram, payload);
  if (!port.active()) return ledger_.drop("port not active");
  if (datagram.dlid >= kFirstMulticastLid) {
    const auto group = groups_.find(datagram.dgid);
    if (group == groups_.end() || !group->second.members.contains(port.index)) {
      return ledger_.drop("sender has not joined");
    }
  }
  for (const Port* to : receivers(datagram)) {
    if (!fabric_.connected(port, *to)) {
      ledger_.drop("no route");
      continue;
    }
    const Fate fate = faults_.judge(peer, port.host(), &to->host(), payload);
    if (fate.copies == 0) ledger_.drop("fault");
    for (unsigned i = 0; i < fate.copies; ++i) {
      if (fate.delay == 0ms) {
        deliver(*to, datagram, payload);
        continue;
      }
      loop_.after(fate.delay, [this, to, datagram, copy = Bytes{payload.begin(), payload.end()}] {
        deliver(*to, datagram, copy);
      });
    }
  }
}

void Datagrams::inject(const Port& from, Datagram datagram, View payload) {
  if (datagram.sgid == Gid{}) datagram.sgid = from.info.gid();
  if (datagram.slid == 0) datagram.slid = from.info.lid;
  if (datagram.dlid == 0) {
    const auto group = groups_.find(datagram.dgid);
    if (group == groups_.end()) fail("no port has joined the group {}", gid_text(datagram.dgid));
    datagram.dlid = group->second.mlid;
  }
  for (const Port* to : receivers(datagram)) {
    if (datagram.dest_qpn != 0) {
      deliver(*to, datagram, payload);
      continue;
    }
    for (const QueuePair* queue_pair : on_port_[to->index]) {
      Datagram addressed = datagram;
      addressed.dest_qpn = queue_pair->number;
      deliver(*to, addressed, payload);
    }
  }
}

std::vector<const Port*> Datagrams::receivers(const Datagram& datagram) {
  std::vector<const Port*> ports;
  if (datagram.dlid < kFirstMulticastLid) {
    const Port* port = fabric_.port_at(datagram.dlid);
    if (port && (!datagram.has_grh || accepts(*port, datagram.dgid))) ports.push_back(port);
  } else if (const auto group = groups_.find(datagram.dgid);
             group != groups_.end() && group->second.mlid == datagram.dlid) {
    for (const auto& [index, join_state] : group->second.members) {
      if (join_state & kReceivingStates) ports.push_back(&fabric_.ports[index]);
    }
  }
  if (ports.empty()) ledger_.drop("no such address");
  return ports;
}

void Datagrams::deliver(const Port& port, Datagram datagram, View payload) {
  if (!port.active()) return ledger_.drop("port not active");
  const bool multicast = datagram.dlid >= kFirstMulticastLid;
  if (multicast != (datagram.dest_qpn == kMulticastQpn)) return ledger_.drop("no such queue pair");
  datagram.path_bits = multicast ? 0 : static_cast<uint8_t>(datagram.dlid & ((1U << port.info.lmc) - 1));
  bool found = multicast;
  for (QueuePair* to : on_port_[port.index]) {
    const bool addressed = multicast
                               ? std::ranges::count(to->attachments, Attachment{datagram.dgid, datagram.dlid})
                               : to->number == datagram.dest_qpn;
    if (!addressed || !to->state.receiving) continue;
    found = true;
    if (!may_talk(datagram.pkey, port.info.pkeys[to->state.pkey_index])) {
      ledger_.drop("P_Key");
    } else if (datagram.qkey != to->state.qkey) {
      ledger_.drop("Q_Key");
    } else {
      to->connection.send(Op::datagram, bytes_of(datagram), payload);
    }
  }
  if (!found) ledger_.drop("no such queue pair");
}

void Datagrams::joined(const Port& port, const Gid& mgid, uint16_t mlid, uint8_t join_state) {
  Group& group = groups_[mgid];
  if (std::exchange(group.mlid, mlid) != mlid) group.members.clear();
  group.members[port.index] |= join_state;
}

void Datagrams::left(const Port& port, const Gid& mgid, uint8_t join_state) {
  const auto group = groups_.find(mgid);
  if (group == groups_.end()) return;
  auto& members = group->second.members;
  const auto member = members.find(port.index);
  if (member == members.end()) return;
  const bool was_full = member->second & kFullMemberStates;
  member->second &= static_cast<uint8_t>(~join_state);
  if (member->second == 0) members.erase(member);
  const auto is_full = [](const auto& entry) { return entry.second & kFullMemberStates; };
  if (members.empty() || (was_full && std::ranges::none_of(members, is_full))) groups_.erase(group);
}

std::vector<Membership> Datagrams::memberships(const Port& port) const {
  std::vector<Membership> result;
  for (const auto& [mgid, group] : groups_) {
    const auto member = group.members.find(port.index);
    if (member == group.members.end()) continue;
    const Attachment attachment{mgid, group.mlid};
    const auto listens = [&](const QueuePair* qp) {
      return std::ranges::count(qp->attachments, attachment) > 0;
    };
    result.push_back({attachment, member->second, std::ranges::any_of(on_port_[port.index], listens)});
  }
  return result;
}

void Datagrams::leave_all(const Port& port) {
  for (auto group = groups_.begin(); group != groups_.end();) left(port, Gid{group++->first}, 0xF);
}

}  // namespace lab
