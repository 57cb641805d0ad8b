// The order in which one address is asked for: its last owner alone, and on silence all peers, with a
// fallback beside them.
#pragma once

#include <variant>

#include "names/fallbacks.h"
#include "names/owner_check.h"

namespace acmd {

class AddressLookup {
 public:
  // It starts from a timer. With no waiter it is a renewal, which goes no further than the owner, unless it
  // is made a prefetch.
  AddressLookup(LookupContext& context, const Address& address, const Address& source,
                std::optional<Requester> waiter);

  const AddressQuery& query() const { return query_; }
  bool asks_everyone() const { return request_.has_value(); }

  // Has it ask everyone, at a random moment so that the hosts of a job do not all do that at once.
  void make_prefetch();
  bool prefetch_pending() const { return std::holds_alternative<PrefetchPending>(step_); }
  // It waits in this requester's queues from now on.
  void move_to(Requester waiter);
  void on_refusal(Gid sender);
  void on_solicitation_failed();

 private:
  struct Starting {};
  struct PrefetchPending {};
  struct PeersFirst {};  // The fallback is yet to begin.
  struct PeersLast {};   // It is over.

  Requester requester() const { return query_.waiter.value_or(Requester::daemon()); }
  void next_step();
  void ask_owner();
  void give_up_owner();
  void ask_everyone();
  void multicast();
  void fall_back();
  void on_objection_timer();

  LookupContext& context_;
  const ResolveOptions& options_;
  AddressQuery query_;
  std::variant<Starting, PrefetchPending, OwnerCheck, PeersFirst, Solicitation, DescriptionSearch, PeersLast>
      step_;
  std::optional<FairLimiter::Turn> turn_;          // The step's.
  std::optional<GroupRequests::Request> request_;  // From PeersFirst on.
  Timer objection_timer_;                          // Runs where there is an old fact to fall back on.
};

}  // namespace acmd
