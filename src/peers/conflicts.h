// Tells an address that has moved from one that two ports claim.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "base/log.h"
#include "protocol/peer.h"
#include "status/views.h"

namespace acmd {

class Conflicts {
 public:
  // A request that needs no more answers.
  struct Settled {
    uint64_t transaction = 0;
    TimePoint sent;
    Address address;
    Gid owner;  // Zero until a peer has claimed the address.
    bool ours = false;
  };

  // Nothing tells us when a conflict has been mended, so it is shown for this long after its last sign.
  static constexpr Duration kMemory = 1h;

  Conflicts(const Scheduler& scheduler, Log& log) : scheduler_(scheduler), log_(log) {}

  // A peer claims an address that another had. It is a conflict once the two keep taking it from each other.
  void moved(const Address& address, Gid from, Gid to);
  void claims_ours(const Address& address, Gid ours, Gid theirs);
  // Remembers the request: a late reply to it from another port than the owner shows a conflict.
  void settled(const Settled& request);
  // The settled request that the reply belongs to, or null.
  const Settled* on_late_reply(const PeerMessage& reply, Gid sender);

  void forget(const Address& address) { claims_.erase(address); }
  void clear() { claims_.clear(); }
  std::vector<AddressConflict> list() const;

 private:
  struct Claim {
    Gid first;
    Gid second;
    TimePoint at;
    bool ours = false;
    bool conflict = false;
    unsigned moves = 0;  // Back and forth, in quick succession.
  };

  const Claim* recent(const Address& address) const;
  void record(const Address& address, const Claim& claim);

  const Scheduler& scheduler_;
  Log& log_;
  absl::flat_hash_map<Address, Claim> claims_;
  std::vector<Settled> settled_;  // A ring.
  size_t next_settled_ = 0;
};

}  // namespace acmd
