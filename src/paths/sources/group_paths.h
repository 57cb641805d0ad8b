// The paths of `route_prot acm`: a peer's own word on its LID, and the best group that both have joined.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "paths/sources/gid_page.h"
#include "paths/sources/local_paths.h"
#include "paths/sources/path_source.h"

namespace acmd {

class GroupPaths final : public PathSource {
 public:
  // Null where the endpoint has not joined it.
  using GroupFinder = std::function<const MemberRecord*(Gid mgid)>;

  GroupPaths(const PathScope& scope, GroupFinder joined) : PathSource(scope), joined_(std::move(joined)) {}

  // At the limit, it drops the peers that no client has asked for.
  void hear(Gid gid, Lid lid, Gid mgid, TimePoint as_of) {
    if (peers_.size() >= env_.limits.addresses) {
      absl::erase_if(peers_, [](const auto& entry) { return !entry.second.use; });
      if (peers_.size() > env_.limits.addresses / 2) clear();
    }
    Peer& peer = peers_[gid];
    if (as_of >= peer.heard) peer = {mgid, as_of, lid, peer.use};
  }

  // It looks at the GID alone. It is the peer, not the SA, that renews or confirms the path.
  std::optional<Candidate> find(const PathQuery& query) const override {
    const auto found = peers_.find(query.dgid);
    const MemberRecord* const group = found == peers_.end() ? nullptr : joined_(found->second.mgid);
    if (group == nullptr) return std::nullopt;
    const Peer& peer = found->second;
    const PathRecord path = group_path(port_.info(), local_.pkey, *group, query.dgid, peer.lid);
    return Candidate{.path = path, .origin = PathOrigin::group, .as_of = peer.heard, .use = &peer.use};
  }

  // Each of these returns how many went.
  size_t erase(Gid gid) { return peers_.erase(gid); }
  size_t clear() { return std::exchange(peers_, {}).size(); }

  size_t size() const { return peers_.size(); }
  void list(GidPage& page) const {
    for (const auto& [gid, peer] : peers_) page.offer(gid);
  }

 private:
  struct Peer {
    Gid mgid;
    TimePoint heard;
    Lid lid;
    mutable Use use;
  };

  GroupFinder joined_;
  absl::flat_hash_map<Gid, Peer> peers_;
};

}  // namespace acmd
