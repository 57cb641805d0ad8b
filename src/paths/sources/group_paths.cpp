#include "paths/sources/group_paths.h"

#include "paths/sources/local_paths.h"

namespace acmd {

void GroupPaths::hear(Gid gid, Lid lid, Gid mgid, TimePoint as_of) {
  if (peers_.size() >= env_.limits.addresses) {
    absl::erase_if(peers_, [](const auto& entry) { return !entry.second.used; });
    if (peers_.size() > env_.limits.addresses / 2) clear();
  }
  Peer& peer = peers_[gid];
  if (as_of >= peer.heard) peer = {mgid, as_of, lid, peer.used};
}

std::optional<Candidate> GroupPaths::find(Gid gid, PKey pkey) const {
  const auto found = peers_.find(gid);
  const MemberRecord* const group = found == peers_.end() ? nullptr : joined_(found->second.mgid);
  if (group == nullptr) return std::nullopt;
  const Peer& peer = found->second;
  return Candidate{group_path(port_.info(), pkey, *group, gid, peer.lid), PathOrigin::group, peer.heard};
}

void GroupPaths::list(GidPage& page) const {
  for (const auto& [gid, peer] : peers_) page.offer(gid);
}

std::optional<Listed> GroupPaths::dump(Gid gid, PKey pkey) const {
  const std::optional<Candidate> candidate = find(gid, pkey);
  if (!candidate) return std::nullopt;
  return Listed{{}, *candidate, peers_.at(gid).used};
}

}  // namespace acmd
