#include "mcast/member.h"

#include <algorithm>

#include "mcast/group.h"
#include "mcast/memberships.h"

namespace acmd {

bool MemberAccount::may_use(PKey pkey) const {
  return !partitions ||
         std::ranges::any_of(*partitions, [pkey](PKey allowed) { return allowed.same_partition(pkey); });
}

Member::Member(std::shared_ptr<MemberAccount> account, MemberIdentity identity, PortFinder find_port,
               MemberListener& listener)
    : account_(std::move(account)),
      identity_(identity),
      find_port_(std::move(find_port)),
      listener_(listener) {}

Member::~Member() {
  while (!seats_.empty()) {
    GroupSeat& seat = *seats_.begin()->second;
    seat.group->vacate(seat);
  }
}

void Member::submit(const MemberRequest& request) {
  Ruling ruling{screen(request)};
  if (ruling.ok()) ruling = hand_over(request);
  if (!ruling.ok()) listener_.on_answer(request, ruling, request.record);
}

SaStatus Member::screen(const MemberRequest& request) const {
  const MemberRecord& record = request.record;
  const uint64_t needed = member_mask::kJoinState | (record.mgid ? member_mask::kMgid : 0);
  if ((request.mask & needed) != needed) return SaStatus::insufficient_components;
  if (!record.join_state || (record.mgid && !record.mgid.is_multicast())) return SaStatus::request_invalid;
  if (request.kind == MemberRequest::Kind::leave) return SaStatus::ok;

  // Our leave would end the kernel's membership too.
  if (record.proxy_join || is_ipoib_group(record.mgid)) return SaStatus::denied;
  // Whoever creates a group sets its Q_Key, and could so lock every daemon out of it.
  if (is_resolution_group(record.mgid) && account_->requester != Requester::daemon()) return SaStatus::denied;
  if ((request.mask & member_mask::kPKey) != 0 && !account_->may_use(record.pkey)) return SaStatus::denied;
  return SaStatus::ok;
}

// A member that names no port of this host stays on the port where it joined, even if a new join would now go
// to another.
GroupSeat* Member::find_seat(const MemberRequest& request) const {
  const MemberRecord& record = request.record;
  if (!record.mgid) return nullptr;
  const auto [first, last] = seats_.equal_range(record.mgid);
  if (first == last) return nullptr;
  for (auto it = first; it != last; ++it) {
    if (it->second->port_gid == record.port_gid) return it->second;
  }
  const Memberships* port = find_port_(request).value_or(nullptr);
  for (auto it = first; it != last; ++it) {
    if (&it->second->group->port() == port) return it->second;
  }
  return nullptr;
}

Ruling Member::hand_over(const MemberRequest& request) {
  GroupSeat* seat = find_seat(request);
  if (seat == nullptr) {
    if (request.kind == MemberRequest::Kind::leave) return {SaStatus::request_invalid};
    if (seats_.size() >= kMaxGroups || account_->memberships >= MemberAccount::kMaxMemberships) {
      return {SaStatus::no_resources};
    }
    const auto found = find_port_(request);
    if (!found) return found.error();
    Memberships* port = *found;
    if (port == nullptr || !port->open()) return {SaStatus::busy};
    seat = &port->group_for(request.record.mgid).seat(*this, request.record.port_gid);
  }
  seat->group->submit(*seat, request);
  return {};
}

void Member::forget(Gid mgid, const GroupSeat& seat) {
  const auto [first, last] = seats_.equal_range(mgid);
  seats_.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == &seat; }));
}

}  // namespace acmd
