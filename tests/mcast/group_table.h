// An SA's multicast groups, by OpenSM's rules.
#pragma once

#include <algorithm>
#include <map>

#include "ib/mad.h"
#include "ib/member.h"

namespace acmd::mcast_test {

class GroupTable {
 public:
  struct Entry {
    MemberRecord record;
    std::map<Guid, JoinState> ports;
  };

  // Each of these turns the request's record into the answer's.
  SaStatus join(MemberRecord& record, uint64_t mask) {
    if (!groups.contains(record.mgid)) {
      if (!record.join_state.keeps_group()) return SaStatus::request_invalid;
      if ((mask & member_mask::kCreate) != member_mask::kCreate) return SaStatus::insufficient_components;
      create(record);
    } else if (!groups.at(record.mgid).record.meets(record, mask)) {
      return SaStatus::request_invalid;
    }
    Entry& group = groups.at(record.mgid);
    const MemberRecord asked = std::exchange(record, group.record);
    record.port_gid = asked.port_gid;
    record.join_state = group.ports[asked.port_gid.guid] |= asked.join_state;
    return SaStatus::ok;
  }

  SaStatus leave(MemberRecord& record) {
    const Guid port = record.port_gid.guid;
    const JoinState held = bits(record.mgid, port);
    if (!record.join_state || !held.contains(record.join_state)) return SaStatus::request_invalid;
    auto& ports = groups.at(record.mgid).ports;
    ports.erase(port);
    const auto kept = [&] {
      return std::ranges::any_of(ports, [](const auto& other) { return other.second.keeps_group(); });
    };
    // Where its only full member stops being one, OpenSM drops that port's other bits too.
    const bool last = record.join_state.contains(kFullMember) && !kept();
    if (last && held.without(record.join_state).keeps_group()) ++leaked_mlids;
    record.join_state = last ? JoinState{} : held.without(record.join_state);
    if (record.join_state) ports[port] = record.join_state;
    if (!kept()) groups.erase(record.mgid);
    return SaStatus::ok;
  }

  SaStatus get(MemberRecord& record, uint64_t mask) const {
    const bool as_member = (mask & member_mask::kPortGid) != 0;
    if (!groups.contains(record.mgid) || (as_member && !bits(record.mgid, record.port_gid.guid))) {
      return SaStatus::no_records;
    }
    record = groups.at(record.mgid).record;
    return SaStatus::ok;
  }

  JoinState bits(Gid mgid, Guid port) const {
    const auto group = groups.find(mgid);
    return group != groups.end() && group->second.ports.contains(port) ? group->second.ports.at(port)
                                                                       : JoinState{};
  }

  // A new SM: it knows no group, and starts its names over.
  void forget() {
    groups.clear();
    next_name_ = 0;
  }

  std::map<Gid, Entry> groups;
  bool keeps_mlids = true;
  // OpenSM goes on counting a send-only full member that it has dropped, and so never frees the group.
  size_t leaked_mlids = 0;

 private:
  void create(MemberRecord& record) {
    while (!record.mgid) {
      const Gid name{0xFF15A01B00000000, Guid{++next_name_}};
      if (!groups.contains(name)) record.mgid = name;
    }
    MemberRecord& group = groups[record.mgid].record = record;
    if (!keeps_mlids || !group.mlid) group.mlid = Lid{static_cast<uint16_t>(0xC000 + ++next_mlid_ % 0x3000)};
    group.mtu = Selected<Mtu>::exactly(group.mtu.value.known() ? group.mtu.value : Mtu{4});
    group.rate = Selected<Rate>::exactly(group.rate.value.known() ? group.rate.value : Rate{7});
    group.lifetime.selector = Selector::exactly;
    group.port_gid = {};
    group.join_state = {};
  }

  uint64_t next_name_ = 0;
  unsigned next_mlid_ = 0;
};

}  // namespace acmd::mcast_test
