// Host names from the SA's node descriptions, for hosts that run no daemon.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>

#include "base/waiters.h"
#include "names/address_cache.h"
#include "sa/client.h"

namespace acmd {

class NodeDirectory {
 public:
  // The table is as large as the fabric. It is fetched for a name that it lacks, and at most this often.
  static constexpr Duration kPause = 10min;
  // After a failure, or once it has turned out to be outdated.
  static constexpr Duration kShortPause = 1min;

  enum class Check : uint8_t { confirmed, refuted, unanswered };

  NodeDirectory(Environment& env, SaClient& sa) : env_(env), sa_(sa) {}

  // Where the table may be fetched, does that and gives a ticket.
  Ticket update(std::optional<Requester> waiter, std::function<void()> done);
  // Nothing where no host, or more than one, is described by that name. Of a host's adapters it takes the one
  // that is called as ours is, which is on the same rail.
  std::optional<AddressFact> find(const Address& name) const;
  // Asks whether that one port still has the name.
  Ticket check(const Address& name, Gid port, std::optional<Requester> waiter,
               std::function<void(Check)> done);
  // It may be outdated.
  void doubt() { next_fetch_ = std::min(next_fetch_, as_of_ + kShortPause); }

 private:
  void on_table(const SaReply& reply, TimePoint asked);

  Environment& env_;
  SaClient& sa_;
  absl::flat_hash_map<Address, Guid> ports_;
  TimePoint as_of_;
  TimePoint next_fetch_;
  Ticket fetch_;
  Waiters<> waiters_;
};

}  // namespace acmd
