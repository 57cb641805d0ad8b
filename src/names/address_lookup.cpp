#include "names/address_lookup.h"

#include <array>
#include <utility>

namespace acmd {
namespace {

constexpr unsigned kOwnerTries = 2;
// The kernel gives up after three probes, a second apart.
constexpr Duration kProbeTime = 4s;
// How long everyone gets to object to a fact that can be served without their word.
constexpr Duration kObjectionTime = 2 * kPromptAnswer;

}  // namespace

AddressLookup::AddressLookup(const Context& context, const Address& address, const Address& source,
                             std::optional<Requester> requester)
    : context_(context),
      env_(context.host.env),
      address_(address),
      source_(context.own.has(source) ? source : context.own.address_like(address.type())),
      requester_(requester.value_or(Requester::daemon())),
      renewal_(!requester),
      started_(now()),
      confirming_(context.cache.learnt(address) != nullptr),
      transaction_(env_.scheduler.random()),
      timer_(env_.scheduler,
             [this] {
               switch (stage_) {
                 case Stage::starting: return start();
                 case Stage::owner: return try_owner();
                 case Stage::everyone: return on_fallback_timer();
               }
             }),
      timeout_timer_(env_.scheduler, [this] { on_timeout_timer(); }) {
  timer_.start({});
}

bool AddressLookup::settled_by(TimePoint as_of) const {
  if (as_of >= started_) return true;
  return !confirming_ &&
         judge(as_of, context_.cache.horizon(address_), context_.cache.lease(), now()) != Verdict::confirm;
}

void AddressLookup::move_to(Requester requester) {
  const bool was_renewal = std::exchange(renewal_, false);
  requester_ = requester;
  if (turn_) turn_->move_to(requester);
  if (request_) request_->move_to(requester);
  // The SA serves a renewal last.
  if (was_renewal && at_sa_) start();
}

void AddressLookup::start() {
  link_ = context_.kernel.link_of(address_, source_);
  const AddressFact* const known = context_.cache.learnt(address_);
  if (known == nullptr) return give_up_owner();
  stage_ = Stage::owner;
  owner_ = known->value;
  if (sa_out()) context_.on_silence();
  if (known->source == AddressOrigin::description && env_.options.addr_fallback.sa) {
    timeout_timer_.start(kObjectionTime);
    at_sa_ = context_.host.directory(context_.port)
                 .check(address_, owner_.gid, requester_, [this, asked = now()](NodeDirectory::Check check) {
                   on_check(check, owner_.gid, asked);
                 });
    return;
  }
  if (!owner_.lid && link_ == 0) return give_up_owner();
  turn_.emplace(context_.owners, requester_, [this] { try_owner(); });
}

void AddressLookup::try_owner() {
  if (owner_tries_ == kOwnerTries) return give_up_owner();
  const bool first = owner_tries_++ == 0;
  timer_.start(kPromptAnswer);
  const bool has_daemon = owner_.lid && context_.channel.ready();
  if (has_daemon) context_.channel.unicast(next_request(), {owner_.gid, owner_.lid, owner_.queue_pair});
  if (!first) {
    // If the daemon has stopped, the kernel is quicker next time.
    if (link_ != 0) context_.cache.forget_daemon(address_);
    if (!renewal()) context_.on_silence();
  }

  // While the SA is out, a probe can fail for that alone. The kernel would then drop an entry that jobs need.
  if (link_ == 0 || (first && has_daemon) || sa_out()) return;
  if (context_.kernel.probe(address_, link_, IpStack::Probe::owner)) return;
  const std::optional<Neighbour> entry = context_.kernel.read(address_);
  if (entry && entry->valid()) {
    // We may not probe. The kernel's word is then the best that there is, and is what programs get from it.
    if (has_daemon || entry->gid.guid != owner_.gid.guid) return;
    return context_.on_fact(address_, {{owner_.gid}, AddressOrigin::neighbour, now()});
  }
  // The kernel has dropped its entry, and would have to ask everyone for any program.
  if (!has_daemon && first) context_.kernel.probe(address_, link_, IpStack::Probe::everyone);
}

void AddressLookup::on_check(NodeDirectory::Check check, Gid gid, TimePoint asked) {
  at_sa_.reset();
  if (check == NodeDirectory::Check::confirmed)
    return context_.on_fact(address_, {{gid}, AddressOrigin::description, asked});
  if (stage_ == Stage::everyone)
    return check == NodeDirectory::Check::refuted ? consult_directory(true) : end_fallback();
  if (check == NodeDirectory::Check::refuted) context_.cache.lapse(address_, asked);
  give_up_owner();
}

void AddressLookup::on_refusal(Gid sender) {
  // One peer's refusal does not speak for the others.
  if (stage_ != Stage::owner || sender != owner_.gid) return;
  context_.cache.lapse(address_, sent_.value_or(now()));
  give_up_owner();
}

void AddressLookup::give_up_owner() {
  turn_.reset();
  // Where the SA is out, the owners of a whole job may be silent, and asking everyone would be a storm.
  renewal() || excused() ? context_.on_end(*this, Failure::no_peer_answered) : ask_everyone();
}

void AddressLookup::ask_everyone() {
  stage_ = Stage::everyone;
  requests_ = 0;
  request_.emplace(context_.group, requester_,
                   GroupRequests::Request::Hooks{.send = [this] { multicast(); },
                                                 .on_end =
                                                     [this](Failure failure) {
                                                       peers_failure_ = failure;
                                                       fallback_started_ ? end_if_exhausted()
                                                                         : start_fallback();
                                                     }});
  timer_.start(link_ != 0 && !context_.channel.ready() ? Duration{} : kPromptAnswer);
  if (context_.cache.learnt(address_) != nullptr || context_.cache.filed(address_))
    timeout_timer_.start(kObjectionTime);
}

PeerMessage AddressLookup::next_request() {
  // A stock peer never again answers a source that it once knew on another port or at another LID. So the
  // tries take turns among our addresses, and one of these it cannot have known elsewhere.
  const PortInfo& port = context_.port.info();
  const std::array sources{source_, Address{port.lid}, Address{port.gid}};
  const Address& source = sources[(requests_++ + (context_.own.has(source_) ? 0 : 1)) % sources.size()];
  sent_ = sent_.value_or(now());
  env_.stats.activity.add(Activity::peer_request);
  return {.transaction = transaction_, .destination = address_, .source = source};
}

void AddressLookup::multicast() {
  const PeerMessage request = next_request();
  context_.own.note_sent(request.source);
  context_.channel.multicast(request);
  if (requests_ > 1) return;
  if (timeout_timer_.running()) timeout_timer_.start(kObjectionTime);
  if (fallback_started_) return;
  // A probe goes along. The SA is spared where a peer answers, as it is by `route_prot acm`, which needs the
  // peer's own word for that.
  timer_.start(link_ != 0 && env_.options.route_prot == RouteProtocol::sa ? Duration{} : kPromptAnswer);
}

void AddressLookup::on_fallback_timer() {
  if (fallback_started_) return end_fallback();
  // While the peers keep answering, its turn will come soon. A probe is a broadcast, and on every host of a
  // job.
  const Duration moving = context_.group.moving_for();
  request_ && request_->queued() && moving > Duration::zero() ? timer_.start(moving) : start_fallback();
}

void AddressLookup::start_fallback() {
  fallback_started_ = true;
  timer_.start(kLongestQueueing);
  if (link_ != 0) {
    turn_.emplace(context_.host.probes, requester_, [this] { probe_everyone(); });
  } else if (address_.type() == Address::Type::name && env_.options.addr_fallback.sa) {
    consult_directory(true);
  } else {
    end_fallback();
  }
}

void AddressLookup::probe_everyone() {
  const std::optional<Neighbour> entry = context_.kernel.read(address_);
  const bool valid = entry && entry->valid();
  const bool enough = valid && settled_by(entry->confirmed);
  probe_withheld_ = !probe_withheld_ && valid && !enough && sa_out();
  probing_ = !enough && !probe_withheld_ && context_.kernel.probe(address_, link_, IpStack::Probe::everyone);
  if (probing_) return timer_.start(kProbeTime);
  if (!valid) return end_fallback();

  timer_.start(probe_withheld_ ? kLongestQueueing : Duration{});
  AddressFact fact = fact_of(*entry, context_.port.info());
  if (probe_withheld_) {
    context_.on_silence();
    timeout_timer_.start(kObjectionTime);
  } else if (!enough) {
    fact.as_of = now();  // We may not probe.
  }
  context_.on_fact(address_, fact);
}

void AddressLookup::on_probe_failed() {
  if (probing_) end_fallback();
}

void AddressLookup::consult_directory(bool may_fetch) {
  NodeDirectory& directory = context_.host.directory(context_.port);
  const auto found = directory.find(address_);
  if (found && settled_by(found->as_of)) {
    timer_.start({});
    return context_.on_fact(address_, {{found->value}, found->source, found->as_of});
  }
  if (found) {
    at_sa_ = directory.check(address_, found->value, requester_,
                             [this, gid = found->value, asked = now()](NodeDirectory::Check check) {
                               on_check(check, gid, asked);
                             });
    return;
  }
  at_sa_ = may_fetch ? directory.update(requester_, [this] { consult_directory(false); }) : Ticket{};
  if (!at_sa_) end_fallback();
}

void AddressLookup::end_fallback() {
  probing_ = probe_withheld_ = false;
  turn_.reset();
  at_sa_.reset();
  timer_.stop();
  end_if_exhausted();
}

void AddressLookup::on_timeout_timer() {
  const bool all_asked = request_ && (!request_->queued() || !context_.channel.ready());
  if (excused() || (all_asked && context_.cache.filed(address_)))
    return context_.on_end(*this, Failure::no_peer_answered);
  timeout_timer_.start(kPromptAnswer);
  // The SA is back, or newer evidence has shown the kernel's entry to be not worth sparing.
  if (probe_withheld_) probe_everyone();
}

void AddressLookup::end_if_exhausted() {
  if (peers_failure_ != Failure::none && fallback_started_ && !timer_.running())
    context_.on_end(*this, peers_failure_);
}

}  // namespace acmd
