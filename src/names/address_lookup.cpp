#include "names/address_lookup.h"

namespace acmd {

AddressLookup::AddressLookup(LookupContext& context, const Address& address, const Address& source,
                             std::optional<Requester> waiter)
    : context_(context),
      options_(context.env.options),
      query_{context, address, context.own.has(source) ? source : context.own.address_like(address.type()),
             waiter, Timer{context.env.scheduler, [this] { next_step(); }}},
      objection_timer_(context.env.scheduler, [this] { on_objection_timer(); }) {
  query_.step_end.start({});
}

void AddressLookup::make_prefetch() {
  step_.emplace<PrefetchPending>();
  query_.step_end.start(context_.env.scheduler.jitter(context_.port.spread()));
}

void AddressLookup::move_to(Requester waiter) {
  // The SA client sends a renewal's request last, so one that may still be queued is made anew.
  const bool last_in_line = !std::exchange(query_.waiter, waiter) && context_.port.sa().queued() > 0;
  if (prefetch_pending() || (last_in_line && std::holds_alternative<DescriptionSearch>(step_))) {
    step_.emplace<Starting>();
    query_.step_end.start({});
  }
  if (turn_) turn_->move_to(waiter);
  if (request_) request_->move_to(waiter);
}

void AddressLookup::on_refusal(Gid sender) {
  // Only the last owner's "not mine" settles anything.
  const auto* const check = std::get_if<OwnerCheck>(&step_);
  if (check == nullptr || sender != check->owner.gid) return;
  context_.cache.lapse(query_.address, query_.sent.value_or(query_.now()));
  next_step();
}

void AddressLookup::on_solicitation_failed() {
  if (const auto* const step = std::get_if<Solicitation>(&step_); step != nullptr && step->sent) next_step();
}

void AddressLookup::next_step() {
  turn_.reset();
  query_.step_end.stop();
  if (std::holds_alternative<Starting>(step_)) return ask_owner();
  if (prefetch_pending()) return ask_everyone();
  if (!request_) return give_up_owner();
  if (std::holds_alternative<PeersFirst>(step_)) return fall_back();
  step_.emplace<PeersLast>();
  if (request_->failure() != Failure::none) context_.on_end(query_.address, request_->failure());
}

void AddressLookup::ask_owner() {
  query_.link = context_.kernel.link_of(query_.address, query_.source);
  const AddressFact* const known =
      query_.doubted_line ? &*query_.doubted_line : context_.cache.learnt(query_.address);
  if (known == nullptr) return give_up_owner();
  if (query_.sa_out()) context_.check_sa();
  if (known->source == AddressOrigin::description && options_.addr_fallback.sa) {
    objection_timer_.start(kObjectionTime);
    return step_.emplace<DescriptionSearch>(query_).check(known->owner.gid, [this](TimePoint asked) {
      context_.cache.lapse(query_.address, asked);
      query_.step_end.start({});
    });
  }
  if (!known->owner.lid && query_.link == 0) return give_up_owner();
  OwnerCheck& check = step_.emplace<OwnerCheck>(query_, known->owner);
  turn_.emplace(context_.owners, requester(), [&check] { check.ask(/*first=*/true); });
}

void AddressLookup::give_up_owner() {
  // While the SA is out, the owners of a whole job may be silent, and asking everyone would be a storm.
  if (!query_.waiter || query_.excused() || query_.doubted_line)
    return context_.on_end(query_.address, Failure::no_peer_answered);
  ask_everyone();
}

void AddressLookup::ask_everyone() {
  step_.emplace<PeersFirst>();
  query_.requests = 0;
  const auto on_failure = [this] {
    // The peers' tries are all the time that the site gives an address.
    const bool over =
        std::holds_alternative<Solicitation>(step_) && request_->failure() == Failure::no_peer_answered;
    if (over || std::holds_alternative<PeersFirst>(step_) || std::holds_alternative<PeersLast>(step_))
      next_step();
  };
  request_.emplace(context_.group, requester(),
                   GroupRequests::Request::Hooks{[this] { multicast(); }, on_failure});
  query_.step_end.start(query_.link != 0 && !context_.channel.ready() ? Duration{} : kPromptAnswer);
  if (context_.cache.last_owner(query_.address)) objection_timer_.start(kObjectionTime);
}

void AddressLookup::multicast() {
  const PeerMessage request = query_.next_request();
  context_.own.note_sent(request.source);
  context_.channel.multicast(request);
  if (query_.requests > 1) return;
  if (objection_timer_.running()) objection_timer_.start(kObjectionTime);
  // The kernel solicits at the same time. But the peers get a head start where their answer spares the SA:
  // its node descriptions, or a path query under `route_prot acm`.
  const bool together = query_.link != 0 && options_.route_prot == RouteProtocol::sa;
  if (std::holds_alternative<PeersFirst>(step_)) query_.step_end.start(together ? Duration{} : kPromptAnswer);
}

void AddressLookup::fall_back() {
  // A solicitation is a broadcast, from every host of a job. It can wait while the request's turn is near.
  const Duration moving = context_.group.moving_for();
  if (request_ && request_->queued() && moving > Duration::zero()) return query_.step_end.start(moving);
  query_.step_end.start(kLongestQueueing);
  if (query_.link != 0) {
    Solicitation& solicitation = step_.emplace<Solicitation>(query_);
    turn_.emplace(context_.host.solicitations, requester(),
                  [&solicitation] { solicitation.ask(/*first=*/true); });
  } else if (query_.address.type() == Address::Type::name && options_.addr_fallback.sa) {
    step_.emplace<DescriptionSearch>(query_).search(/*may_fetch=*/true);
  } else {
    step_.emplace<PeersLast>();
    next_step();
  }
}

void AddressLookup::on_objection_timer() {
  const bool all_asked = request_ && (!request_->queued() || !context_.channel.ready());
  if (query_.excused() || (all_asked && context_.cache.filed(query_.address)))
    return context_.on_end(query_.address, Failure::no_peer_answered);
  objection_timer_.start(kPromptAnswer);
}

}  // namespace acmd
