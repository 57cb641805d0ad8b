// A look-up's first step: asks the address's last owner alone, by a unicast to its daemon or its kernel.
#pragma once

#include "names/address_query.h"

namespace acmd {

struct OwnerCheck {
  OwnerCheck(AddressQuery& shared, const AddressOwner& last) : query(shared), owner(last) {}

  // Two tries, kPromptAnswer apart.
  void ask(bool first) {
    LookupContext& context = query.context;
    (first ? second_try : query.step_end).start(kPromptAnswer);
    const bool has_daemon = owner.lid && context.channel.ready();
    if (has_daemon) context.channel.unicast(query.next_request(), {owner.gid, owner.lid, owner.queue_pair});
    if (!first && query.waiter) context.check_sa();
    if (query.link == 0 || (first && has_daemon)) return;
    // Its daemon may have stopped, so the next check starts with its kernel.
    if (!first) context.cache.forget_daemon(query.address);
    // While the SA is out a solicitation can fail for that alone, and the kernel would drop an entry in use.
    const bool risky = query.sa_out() && !query.doubted_line;
    if (risky || context.kernel.solicit(query.address, query.link, IpStack::Solicit::owner)) return;

    const std::optional<Neighbour> entry = context.kernel.read(query.address);
    if (!entry || !entry->valid()) {
      // The kernel has dropped its entry, and would have to broadcast for any program.
      if (first || has_daemon) context.kernel.solicit(query.address, query.link, IpStack::Solicit::everyone);
    } else if (!has_daemon && entry->gid.guid == owner.gid.guid) {
      // We may not solicit. The entry is then the best that there is, and is what programs get.
      context.learn(query.address, {{owner.gid}, AddressOrigin::neighbour, query.now()});
    }
  }

  AddressQuery& query;
  const AddressOwner owner;
  Timer second_try{query.context.env.scheduler, [this] { ask(/*first=*/false); }};
};

}  // namespace acmd
