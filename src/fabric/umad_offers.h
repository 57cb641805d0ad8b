// The two ends of a host's query for the fabric map, through the kernel's MAD layer.
#pragma once

#include <functional>

#include "interfaces/map_link.h"
#include "io/event_loop.h"

namespace acmd {

// As MapLink::ask_for_offer(). It holds a descriptor only for as long as the ticket.
Ticket ask_for_offer_by_umad(EventLoop& loop, const PortId& port, const OfferRequest& request,
                             MapLink::OfferDone done);

struct OfferAgent {
  // Gives the reply. `source` is zero where the query has no GRH.
  std::function<map::MadData(Bytes query, Lid sender, Gid source)> answer;
  // The device has gone. It may drop the ticket.
  std::function<void()> on_failure;
};

// Answers the queries that reach the port, for as long as the ticket lasts. A port can have one such agent.
Result<Ticket> serve_offers_by_umad(EventLoop& loop, const PortId& port, OfferAgent agent);

}  // namespace acmd
