#include "peers/conflicts.h"

#include <algorithm>

namespace acmd {
namespace {

constexpr size_t kMaxClaims = 1024;
constexpr size_t kMaxSettled = 64;
// A service that fails over and back has moved twice.
constexpr unsigned kTellingMoves = 3;
constexpr Duration kQuickReturn = 10min;

}  // namespace

const Conflicts::Claim* Conflicts::recent(const Address& address) const {
  const auto found = claims_.find(address);
  return found != claims_.end() && scheduler_.now() - found->second.at < kMemory ? &found->second : nullptr;
}

void Conflicts::record(const Address& address, const Claim& claim) {
  const Claim* const earlier = recent(address);
  if (claim.conflict && (earlier == nullptr || !earlier->conflict)) {
    if (claim.ours) {
      log_.warning(Topic::fabric, "the port {} also claims {}, which is an address of this host",
                   claim.second, address);
    } else {
      log_.warning(Topic::fabric, "two ports claim {}: {} and {}", address, claim.first, claim.second);
    }
  }
  if (claims_.size() >= kMaxClaims) {
    absl::erase_if(claims_, [](const auto& entry) { return !entry.second.ours; });
    if (claims_.size() >= kMaxClaims / 2) claims_.clear();
  }
  claims_.insert_or_assign(address, claim);
}

void Conflicts::moved(const Address& address, Gid from, Gid to) {
  const Claim* const earlier = recent(address);
  // Each rail of this host hears of the same move.
  if (earlier != nullptr && earlier->moves > 0 && earlier->first == from && earlier->second == to) return;
  const bool again = earlier != nullptr && (earlier->first == to || earlier->second == to);
  const unsigned moves = again && scheduler_.now() - earlier->at < kQuickReturn ? earlier->moves + 1 : 1;
  const bool conflict = (again && earlier->conflict) || moves >= kTellingMoves;
  if (!conflict) log_.info(Topic::fabric, "{} has moved from {} to {}", address, from, to);
  record(address,
         {.first = from, .second = to, .at = scheduler_.now(), .conflict = conflict, .moves = moves});
}

void Conflicts::claims_ours(const Address& address, Gid ours, Gid theirs) {
  record(address, {.first = ours, .second = theirs, .at = scheduler_.now(), .ours = true, .conflict = true});
}

void Conflicts::settled(const Settled& request) {
  const size_t slot = next_settled_++ % kMaxSettled;
  if (slot == settled_.size()) settled_.emplace_back();
  settled_[slot] = request;
}

const Conflicts::Settled* Conflicts::on_late_reply(const PeerMessage& reply, Gid sender) {
  const auto request = std::ranges::find(settled_, reply.transaction, &Settled::transaction);
  if (request == settled_.end()) return nullptr;
  if (reply.status != 0) return &*request;
  if (!request->owner) request->owner = sender;
  if (sender != request->owner) {
    record(request->address, {request->owner, sender, scheduler_.now(), request->ours, /*conflict=*/true});
  }
  return &*request;
}

std::vector<AddressConflict> Conflicts::list() const {
  std::vector<AddressConflict> conflicts;
  for (const auto& [address, claim] : claims_) {
    const Duration age = scheduler_.now() - claim.at;
    if (claim.conflict && age < kMemory)
      conflicts.push_back({address, claim.first, claim.second, claim.ours, age});
  }
  return conflicts;
}

}  // namespace acmd
