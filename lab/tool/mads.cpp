#include "tool/mads.h"

namespace lab {
namespace {

constexpr uint8_t kRmppFirst = 0x2, kRmppLast = 0x4;
constexpr size_t kJoinState = kSaHeader + 48;

ib_mad_addr_t address_of(uint16_t lid, uint8_t sl) {
  return {.qpn = htobe32(1), .lid = htobe16(lid), .sl = sl};
}

// Gives a MAD the form that it has after the wire.
void frame(Bytes& mad, bool by_rmpp) {
  constexpr size_t kRmppHeader = 36, kSegment = kMadSize - kSaHeader;
  if (!by_rmpp || !rmpp_active(mad)) return mad.resize(kMadSize);
  mad.resize(std::max(mad.size(), kSaHeader));
  const size_t data = mad.size() - kSaHeader,
               segments = std::max<size_t>(1, (data + kSegment - 1) / kSegment);
  mad[24] = mad[25] = 1;  // Version, and type "data".
  mad[26] = UMAD_RMPP_FLAG_ACTIVE | kRmppFirst | (segments == 1 ? kRmppLast : 0);
  put_be(mad, 28, 4, 1);
  put_be(mad, 32, 4, data + segments * (kSaHeader - kRmppHeader));
}

Bytes refusal(Bytes mad, uint16_t status) {
  mad.resize(kMadSize);
  mad[3] = mad_method(mad) == UMAD_METHOD_SET ? uint8_t{UMAD_METHOD_GET_RESP}
                                              : static_cast<uint8_t>(mad[3] | UMAD_METHOD_RESP_MASK);
  put_be(mad, 4, 2, status);
  std::fill(&mad[kMadHeader], &mad[36], 0);
  return mad;
}

constexpr uint8_t kProbeClass = 0x3A;

bool is_probe(View mad) { return mad_class(mad) == kProbeClass && mad_method(mad) == UMAD_METHOD_GET; }

// What Linux answers to a Get or a Set that no agent serves: generate_unmatched_resp() in its core/mad.c.
Bytes unmatched_response(Bytes mad) {
  mad[3] = UMAD_METHOD_GET_RESP;
  put_be(mad, 4, 2, UMAD_STATUS_ATTR_NOT_SUPPORTED);
  return mad;
}

bool wants(const AgentInfo& agent, View mad) {
  const unsigned method = mad_method(mad);
  return agent.mgmt_class == mad_class(mad) && agent.class_version == mad_class_version(mad) &&
         agent.oui == mad_oui(mad) && (agent.methods[method / 64] >> method % 64 & 1);
}

bool changes_membership(View mad) {
  return mad_attribute(mad) == UMAD_SA_ATTR_MCMEMBER_REC && mad.size() > kJoinState &&
         (mad_method(mad) == UMAD_METHOD_SET || mad_method(mad) == UMAD_SA_METHOD_DELETE);
}

bool has_route_to_sa(const ib_mad_addr_t& address, const PortInfo& port) {
  constexpr uint64_t kSaWellKnownGuid = 0x0200000000000002;
  if (!address.grh_present) return !port.grh_required;
  return get_be(address.gid, 0, 8) == port.prefix && get_be(address.gid, 8, 8) == kSaWellKnownGuid;
}

}  // namespace

uint32_t Mads::add_file(Connection& connection, Port* port) {
  const uint32_t id = ++last_id_;
  File& file = files_.emplace(id, File{connection, port}).first->second;
  if (port) on_port_[port->index].push_back(&file);
  connection.become([this, &file](Connection&, const Message& message) { handle(file, message); },
                    [this, &file, id] {
                      for (const auto& [number, agent] : file.agents) cancel_requests(agent);
                      if (sm_ == &file) sm_ = nullptr;
                      if (file.port) std::erase(on_port_[file.port->index], &file);
                      files_.erase(id);
                    });
  return id;
}

uint32_t Mads::open(Connection& connection, Port& port) { return add_file(connection, &port); }

void Mads::open_sm(Fd socket, size_t node) {
  sm_ = &files_.at(add_file(*Connection::start(loop_, std::move(socket), {}), nullptr));
  sm_->agents[0] = {{.mgmt_class = UMAD_CLASS_SUBN_ADM, .rmpp = true}, ++last_id_};
  sm_node_ = node;
}

void Mads::close_sm() {
  if (sm_) sm_->connection.close();
  changes_.clear();
}

bool Mads::register_agent(const AgentInfo& info) {
  const auto file = files_.find(info.file);
  if (file == files_.end() || !file->second.port) return false;
  for (const File* other_file : on_port_[file->second.port->index]) {
    for (const auto& [number, agent] : other_file->agents) {
      const AgentInfo& other = agent.info;
      if (other.mgmt_class == info.mgmt_class && other.class_version == info.class_version &&
          other.oui == info.oui &&
          ((other.methods[0] & info.methods[0]) || (other.methods[1] & info.methods[1]))) {
        return false;
      }
    }
  }
  return file->second.agents.emplace(info.id, Agent{info, ++last_id_}).second;
}

void Mads::unregister_agent(const AgentInfo& info) {
  // What it sent before comes first, and that may end with the file closing.
  if (files_.contains(info.file)) files_.at(info.file).connection.read_input();
  if (!files_.contains(info.file)) return;
  if (const auto agent = files_.at(info.file).agents.extract(info.id)) cancel_requests(agent.mapped());
}

void Mads::cancel_requests(const Agent& agent) {
  auto next = requests_.lower_bound(uint64_t{agent.tid_high} << 32);
  for (; next != requests_.end() && next->first >> 32 == agent.tid_high; next = requests_.erase(next))
    loop_.cancel(next->second.timer);
}

void Mads::handle(File& file, const Message& message) {
  if (message.size < kUmadHeader + 36) return;
  const auto header = message.as<ib_user_mad>();
  Packet packet{header.addr, message.body()};
  packet.mad.erase(packet.mad.begin(), packet.mad.begin() + kUmadHeader);
  if (message.op == Op::subnet_set && &file == sm_) {
    // The SM has forgotten the port, and programs the switches accordingly.
    if (const Port* port = fabric_.apply(sm_node_, packet.mad)) datagrams_.leave_all(*port);
    return;
  }
  const auto found = file.agents.find(header.agent_id);
  if (found == file.agents.end() || header.addr.pkey_index >= kPKeyTableSize) return;
  const Agent& agent = found->second;
  frame(packet.mad, agent.info.rmpp);
  const bool response = is_response(packet.mad);
  if (!response) put_be(packet.mad, 8, 4, agent.tid_high);
  if (response || header.timeout_ms == 0) return send(file, packet);
  const uint64_t tid = mad_tid(packet.mad);
  const auto [entry, added] = requests_.emplace(
      tid, Request{file, agent, std::move(packet), 1ms * header.timeout_ms, header.retries});
  if (added) attempt(entry->second);
}

void Mads::attempt(Request& request) {
  request.timer = loop_.after(request.timeout, [this, tid = mad_tid(request.packet.mad)] { expire(tid); });
  send(request.file, request.packet);
}

void Mads::expire(uint64_t tid) {
  Request& request = requests_.at(tid);
  if (request.retries_left-- > 0) return attempt(request);
  const Packet& packet = request.packet;
  hand_over(request.file, request.agent, ETIMEDOUT, packet.address, View{packet.mad}.first(kMadHeader));
  requests_.erase(tid);
}

// A reply may end the request, and so `packet`, before this returns.
void Mads::send(const File& file, const Packet& packet) {
  if (!file.port) return send_from_sa(packet);
  is_vendor_mad(packet.mad) ? send_to_port(*file.port, packet) : send_to_sa(*file.port, packet);
}

void Mads::send_to_port(const Port& from, const Packet& packet) {
  const auto& [address, mad] = packet;
  if (is_probe(mad)) ledger_.probe(from, address, mad);
  if (!from.active()) return ledger_.drop("port not active");
  if (be32toh(address.qpn) != 1) return ledger_.drop("no such queue pair");
  if (be32toh(address.qkey) >> 31 == 0) return ledger_.drop("Q_Key");
  const uint16_t lid = be16toh(address.lid);
  const Port* to = fabric_.port_at(lid);
  // A switch serves no vendor class, and says nothing.
  if (!to && lid == fabric_.sm_lid) return;
  if (!to) return answer_as_phantom(from, packet);
  if (address.grh_present ? !to->has_gid(std::to_array(address.gid))
                          : from.info.grh_required || to->info.grh_required) {
    return ledger_.drop("no such address");
  }
  if (!fabric_.connected(from, *to)) return ledger_.drop("no route");
  const auto pkey_index = to->pkey_index_for(from.info.pkeys[address.pkey_index]);
  if (!pkey_index) return ledger_.drop("P_Key");

  Packet arriving{address_of(from.lid_with(address.path_bits), address.sl), mad};
  arriving.address.pkey_index = *pkey_index;
  arriving.address.path_bits = static_cast<uint8_t>(lid - to->info.lid);
  arriving.address.grh_present = address.grh_present;
  if (address.grh_present) std::ranges::copy(from.info.gid(), arriving.address.gid);
  carry(is_response(mad) ? faults_.judge(probe_reply, from.host(), nullptr, mad)
                         : faults_.judge(probe, from.host(), &to->host(), mad),
        to, arriving);
}

void Mads::answer_as_phantom(const Port& from, const Packet& packet) {
  const auto phantom = fabric_.phantoms.find(be16toh(packet.address.lid));
  if (phantom == fabric_.phantoms.end() || !is_probe(packet.mad) ||
      (packet.address.grh_present && phantom->second != std::to_array(packet.address.gid))) {
    return ledger_.drop("no such address");
  }
  carry(faults_.judge(probe, from.host(), nullptr, packet.mad), &from,
        {packet.address, unmatched_response(packet.mad)});
}

void Mads::send_to_sa(Port& from, const Packet& packet) {
  const auto& [to, mad] = packet;
  if (mad_class(mad) != UMAD_CLASS_SUBN_ADM) return ledger_.drop("neither the SA's class nor a vendor's");
  ledger_.sa_request(from, mad);
  if (!from.active()) return ledger_.drop("port not active");
  if (be16toh(to.lid) != fabric_.sm_lid || !has_route_to_sa(to, from.info))
    return ledger_.drop("no such address");
  if (be32toh(to.qpn) != 1) return ledger_.drop("no such queue pair");
  if (be32toh(to.qkey) >> 31 == 0) return ledger_.drop("Q_Key");
  if ((from.info.pkeys[to.pkey_index] | kFullMember) != 0xFFFF) return ledger_.drop("P_Key");

  Fate fate = faults_.judge(to_sa, from.host(), nullptr, mad);
  if (fate.refusal && !is_response(mad)) {
    fate.delay += 1ms;  // Not while the request is still being sent.
    Packet reply{address_of(fabric_.sm_lid, to.sl), refusal(mad, *fate.refusal)};
    ledger_.sa_reply(from, reply.mad);
    return carry(fate, &from, reply);
  }
  carry(fate, nullptr, {address_of(from.lid_with(to.path_bits), to.sl), mad});
}

void Mads::send_from_sa(const Packet& packet) {
  note_membership(packet.mad);
  if (mad_tid(packet.mad) >> 32 == question_ >> 32) {
    if (mad_tid(packet.mad) == question_) answer_ = packet.mad;
    return;
  }
  const Port* to = fabric_.port_at(be16toh(packet.address.lid));
  if (!to) return ledger_.drop("no such address");
  Packet arriving{address_of(fabric_.sm_lid, packet.address.sl), packet.mad};
  const auto pkey_index = to->pkey_index_for(0xFFFF);
  if (!pkey_index) return ledger_.drop("P_Key");
  arriving.address.pkey_index = *pkey_index;
  const Fate fate = faults_.judge(from_sa, to->host(), nullptr, packet.mad);
  if (fate.cut) arriving.mad.resize(std::min(packet.mad.size(), kSaHeader + *fate.cut));
  ledger_.sa_reply(*to, arriving.mad);
  carry(fate, to, arriving);
}

void Mads::carry(const Fate& fate, const Port* to, const Packet& packet) {
  if (fate.copies == 0) ledger_.drop("fault");
  for (unsigned i = 0; i < fate.copies; ++i) {
    if (fate.delay == 0ms) {
      deliver(to, packet);
    } else {
      loop_.after(fate.delay, [this, to, packet] { deliver(to, packet); });
    }
  }
}

void Mads::deliver(const Port* to, const Packet& packet) {
  const auto& [from, mad] = packet;
  if (to ? !to->active() : !sm_) return ledger_.drop(to ? "port not active" : "no SM");
  if (is_response(mad)) {
    const auto found = requests_.find(mad_tid(mad));
    if (found == requests_.end() || found->second.file.port != to ||
        found->second.packet.address.lid != from.lid) {
      return ledger_.drop("reply to no open request");
    }
    if (to && is_probe(found->second.packet.mad)) ledger_.probe_answered(*to);
    hand_over(found->second.file, found->second.agent, 0, from, mad);
    loop_.cancel(found->second.timer);
    requests_.erase(found);
  } else if (!to) {
    if (changes_membership(mad)) changes_[mad_tid(mad)] = mad[kJoinState];
    hand_over(*sm_, sm_->agents[0], 0, from, mad);
  } else {
    if (is_probe(mad)) ledger_.probe_received(*to);
    for (File* file : on_port_[to->index]) {
      for (const auto& [number, agent] : file->agents) {
        if (wants(agent.info, mad)) return hand_over(*file, agent, 0, from, mad);
      }
    }
    if (mad_method(mad) != UMAD_METHOD_GET && mad_method(mad) != UMAD_METHOD_SET)
      return ledger_.drop("no agent");
    Packet response{from, unmatched_response(mad)};
    response.address.qkey = htobe32(kManagementQKey);
    send_to_port(*to, response);
  }
}

void Mads::hand_over(File& file, const Agent& agent, uint32_t status, const ib_mad_addr_t& address,
                     View mad) {
  Bytes segment;
  if (status == 0 && !agent.info.rmpp) {
    segment.assign(mad.begin(), mad.end());
    segment.resize(kMadSize);
    mad = segment;
  }
  const ib_user_mad header{.agent_id = agent.info.id,
                           .status = status,
                           .length = static_cast<uint32_t>(kUmadHeader + mad.size()),
                           .addr = address};
  file.connection.send(Op::mad, bytes_of(header), mad);
}

void Mads::note_membership(View mad) {
  const uint8_t method = mad_method(mad);
  const bool leave = method == UMAD_SA_METHOD_DELETE_RESP;
  if (mad_attribute(mad) != UMAD_SA_ATTR_MCMEMBER_REC || !is_response(mad)) return;
  const auto change = changes_.extract(mad_tid(mad));
  if (!change || mad_status(mad) != 0 || mad.size() <= kJoinState) return;
  const auto mgid = read_as<Gid>(mad.subspan(kSaHeader));
  const auto port_gid = read_as<Gid>(mad.subspan(kSaHeader + 16));
  const auto port =
      std::ranges::find(fabric_.ports, get_be(port_gid, 8, 8), [](auto& p) { return p.info.guid; });
  if (port == fabric_.ports.end()) return;
  const uint8_t join_state = change.mapped() & 0xF;
  if (leave) return datagrams_.left(*port, mgid, join_state);
  datagrams_.joined(*port, mgid, get_be16(mad, kSaHeader + 36), join_state);
}

Bytes Mads::ask(const Port& port, Bytes mad) {
  if (mad.size() < kSaHeader || mad_class(mad) != UMAD_CLASS_SUBN_ADM || is_response(mad)) {
    fail("that is not a request to the SA");
  }
  if (!sm_) fail("no SM is running");
  if (!port.active()) fail("{} is not active", port.name());
  const uint64_t tid = mad_tid(mad);
  frame(mad, true);
  put_be(mad, 8, 8, ++question_);
  answer_.reset();
  deliver(nullptr, {address_of(port.info.lid, 0), std::move(mad)});
  loop_.run_until([this] { return answer_.has_value(); }, 20s);
  if (!answer_) fail("the SA did not answer");
  put_be(*answer_, 8, 8, tid);
  return std::move(*answer_);
}

}  // namespace lab
