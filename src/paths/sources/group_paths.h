// The paths of `route_prot acm`: a peer's own word on its LID, and the best group that both have joined.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "paths/sources/gid_page.h"
#include "paths/sources/path_source.h"
#include "port/port.h"

namespace acmd {

class GroupPaths {
 public:
  // Null where the endpoint has not joined it.
  using GroupFinder = std::function<const MemberRecord*(Gid mgid)>;

  GroupPaths(Environment& env, Port& port, GroupFinder joined)
      : env_(env), port_(port), joined_(std::move(joined)) {}

  // At the limit, it drops the peers that no client has asked for.
  void hear(Gid gid, Lid lid, Gid mgid, TimePoint as_of);
  // It is the peer, not the SA, that renews or confirms the path.
  std::optional<Candidate> find(Gid gid, PKey pkey) const;
  void on_served(Gid gid) { peers_.at(gid).used = true; }

  // Each of these returns how many went.
  size_t erase(Gid gid) { return peers_.erase(gid); }
  size_t clear() { return std::exchange(peers_, {}).size(); }

  size_t size() const { return peers_.size(); }
  void list(GidPage& page) const;
  std::optional<Listed> dump(Gid gid, PKey pkey) const;

 private:
  struct Peer {
    Gid mgid;
    TimePoint heard;
    Lid lid;
    bool used = false;
  };

  Environment& env_;
  Port& port_;
  GroupFinder joined_;
  absl::flat_hash_map<Gid, Peer> peers_;
};

}  // namespace acmd
