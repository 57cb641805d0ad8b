// The two ends of a host's query for the fabric map, through the kernel's MAD layer.
#pragma once

#include <functional>
#include <memory>

#include "interfaces/map_link.h"
#include "io/event_loop.h"

namespace acmd {

class OfferAskers {
 public:
  explicit OfferAskers(EventLoop& loop);
  ~OfferAskers();

  // As MapLink::ask_for_offer(). The ticket must not outlive this.
  Ticket ask(const PortId& port, const OfferRequest& request, MapLink::OfferDone done);

 private:
  struct IdlePorts;
  class Asker;

  EventLoop& loop_;
  // A port at which a publisher has answered stays open, since a question will wait for the next query.
  std::unique_ptr<IdlePorts> idle_;
};

struct OfferAgent {
  // Gives the reply. `source` is zero where the query has no GRH.
  std::function<map::MadData(Bytes query, Lid sender, Gid source)> answer;
  // The device has gone. It may drop the ticket.
  std::function<void()> on_failure;
};

// Answers the queries that reach the port, for as long as the ticket lasts. A port can have one such agent.
Result<Ticket> serve_offers_by_umad(EventLoop& loop, const PortId& port, OfferAgent agent);

}  // namespace acmd
