// Paths that are not the SA's: to the port itself, and those of `route_prot acm`.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "config/entries.h"
#include "ib/member.h"
#include "ib/path.h"
#include "ib/port.h"

namespace acmd {

PathRecord loopback_path(const PortInfo& port, PKey pkey);
// What can carry a group's traffic to a peer can carry the same by unicast.
PathRecord group_path(const PortInfo& port, PKey pkey, const MemberRecord& group, Gid dgid, Lid dlid);
PathRecord route_file_path(const PortInfo& port, PKey pkey, const RouteEntry& route);

// Lowers the MTU, rate and lifetime as far as the constraints need. Empty where that does not meet them.
std::optional<PathRecord> fit_path(PathRecord path, const PathConstraints& constraints);

// What `route_prot acm` knows of each peer that it has heard.
class PeerTable {
 public:
  struct Peer {
    Gid group;  // The best that both have.
    TimePoint heard;
    Lid lid;
    bool suspect = false;
    bool used = false;
  };

  // Past `limit` peers, it drops those that no client has asked for.
  void hear(Gid gid, Lid lid, Gid group, TimePoint now, size_t limit);
  Peer* find(Gid gid);
  void doubt(Gid gid);
  void doubt_all();
  // Each of these returns how many went.
  size_t erase(Gid gid) { return peers_.erase(gid); }
  size_t clear();

  const absl::flat_hash_map<Gid, Peer>& peers() const { return peers_; }

 private:
  absl::flat_hash_map<Gid, Peer> peers_;
  absl::flat_hash_map<Lid, Gid> by_lid_;
};

}  // namespace acmd
