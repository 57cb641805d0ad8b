// The steps of a look-up that find hosts with no daemon: one for each value of `addr_fallback`.
#pragma once

#include "names/address_query.h"

namespace acmd {

// Has the kernel broadcast for an IP address.
struct Solicitation {
  // The kernel gives up after three solicitations, a second apart (mcast_solicit in arp(7)).
  static constexpr Duration kTime = 4s;

  explicit Solicitation(AddressQuery& shared) : query(shared) {}

  // A broadcast discards the kernel's entry, which it may not get back while the SA is out. So an old entry
  // is then first offered as it is.
  void ask(bool first) {
    LookupContext& context = query.context;
    const std::optional<Neighbour> entry = context.kernel.read(query.address);
    std::optional<AddressFact> fact;
    if (entry && entry->valid()) fact = fact_of(*entry, context.port.info());
    if (fact && query.settled_by(fact->as_of)) {
      query.step_end.start({});
    } else if (fact && first && query.sa_out()) {
      context.check_sa();
      query.step_end.start(kLongestQueueing);
      second_try.start(kObjectionTime);
    } else {
      sent = context.kernel.solicit(query.address, query.link, IpStack::Solicit::everyone);
      query.step_end.start(sent ? kTime : Duration{});
      if (sent || !fact) return;
      fact->as_of = query.now();  // We may not solicit: see OwnerCheck.
    }
    context.learn(query.address, *fact);
  }

  AddressQuery& query;
  bool sent = false;
  Timer second_try{query.context.env.scheduler, [this] {
                     query.excused() ? query.context.on_end(query.address, Failure::no_peer_answered)
                                     : ask(/*first=*/false);
                   }};
};

// Looks for a name in the SA's node descriptions.
struct DescriptionSearch {
  explicit DescriptionSearch(AddressQuery& shared) : query(shared) {}

  void search(bool may_fetch) {
    const std::optional<AddressFact> found = directory.find(query.address);
    if (found && query.settled_by(found->as_of)) return accept(*found);
    if (found) return check(found->owner.gid, [this](TimePoint) { search(/*may_fetch=*/true); });
    at_sa = may_fetch ? directory.update(query.waiter, [this] { search(/*may_fetch=*/false); }) : Ticket{};
    if (!at_sa) query.step_end.start({});
  }
  // Asks for that one port's record. `on_refuted` gets the time of asking.
  void check(Gid port, const std::function<void(TimePoint)>& on_refuted) {
    using enum NodeDirectory::Check;
    at_sa = directory.check(query.address, port, query.waiter,
                            [this, port, on_refuted, asked = query.now()](NodeDirectory::Check check) {
                              if (check == confirmed)
                                return accept({{port}, AddressOrigin::description, asked});
                              check == refuted ? on_refuted(asked) : query.step_end.start({});
                            });
  }
  void accept(const AddressFact& fact) {
    query.step_end.start({});
    query.context.learn(query.address, fact);
  }

  AddressQuery& query;
  NodeDirectory& directory = query.context.host.directory(query.context.port);
  Ticket at_sa;
};

}  // namespace acmd
