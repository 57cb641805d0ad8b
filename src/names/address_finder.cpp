#include "names/address_finder.h"

#include <algorithm>
#include <utility>

#include "config/default_names.h"

namespace acmd {
namespace {

constexpr Duration kSaCheckGap = 1s;
constexpr Duration kUnpaidCheckGap = 10min;
constexpr size_t kMostPrefetches = 64;

// Whether one port can have it.
bool can_be_owned(const Address& address) {
  const Bytes bytes = address.bytes();
  if (!address.is_ip()) return address.type() == Address::Type::name && !is_localhost(address);
  const bool multicast = address.type() == Address::Type::ipv4 ? bytes[0] >> 4 == 0xE : bytes[0] == 0xFF;
  return !multicast && std::ranges::any_of(bytes, [](uint8_t byte) { return byte != 0; });
}

bool is_from_peer(AddressOrigin origin) {
  return origin == AddressOrigin::peer_reply || origin == AddressOrigin::overheard;
}

// Whether the port is also known as NAME-n, the default name of a host's nth port.
bool is_rail_of(const AddressCache& cache, const Address& name, Gid port) {
  constexpr int kMostRails = 32;
  if (name.type() != Address::Type::name) return false;
  for (int rail = 1; rail <= kMostRails; ++rail) {
    const AddressFact* const fact =
        cache.learnt(Address::from_name(fmt::format("{}-{}", name.name(), rail)).value_or(Address{}));
    if (fact != nullptr && fact->owner.gid == port) return true;
  }
  return false;
}

AddressOwner owner_behind(const PeerSender& sender) { return {sender.gid, sender.lid, sender.queue_pair}; }

}  // namespace

std::optional<AddressResult> AddressFinder::find(const Address& address, const Address& source,
                                                 bool impatient) {
  if (!can_be_owned(address)) return AddressResult{.failure = Failure::bad_destination};
  kernel.note_use();
  // Under `route_prot acm` a peer's reply spares the SA a path query, so the kernel's table comes second.
  const bool peers_first = env.options.route_prot == RouteProtocol::acm && !cache.last_owner(address);
  const bool compared = cache.compared(address);
  if (!compared && !peers_first) compare(address);

  std::optional<AddressCache::Candidate> known = cache.find(address);
  if (known && known->verdict == Verdict::confirm) {
    if (port.outage().known() && cache.excused(address)) return result_of(known->fact, /*stale=*/true);
    // The kernel sends no notice when it confirms an entry that stays the same.
    if (compared) compare(address);
    known = cache.find(address);
  }
  if (known) {
    cache.note_use(address, known->verdict);
    if (known->verdict == Verdict::renew) renew(address, source);
    return known->verdict == Verdict::confirm ? std::nullopt : std::optional{result_of(known->fact)};
  }

  if (const auto failure = failures_.find(address, env.now())) return AddressResult{.failure = *failure};
  const IpReach reach = kernel.route(address, source).reach;
  if (reach == IpReach::broadcast) return AddressResult{.failure = Failure::bad_destination};
  if (reach != IpReach::by_gateway || !impatient) return std::nullopt;
  prefetch(address, source);
  return AddressResult{.failure = Failure::behind_gateway};
}

// Most addresses behind a gateway are not on this fabric, and every host may want the same one. One host's
// request a minute is enough, since an owner that is asked then multicasts its address (see Announcer).
void AddressFinder::prefetch(const Address& address, const Address& source) {
  if (lookups_.size() >= kMostPrefetches || !group.quiet()) return;
  if (lookups_.find(address) != nullptr || asked_for_.find(address, env.now())) return;
  asked_for_.add(address, true, env.now());
  start(address, source, std::nullopt).make_prefetch();
}

void AddressFinder::on_request_heard(const Address& address) {
  group.on_heard();
  if (address.is_ip()) asked_for_.add(address, true, env.now());
  if (const AddressLookup* const lookup = lookups_.find(address);
      lookup != nullptr && lookup->prefetch_pending())
    finish(address, {});
}

Ticket AddressFinder::ask(const Address& address, const Address& source, Requester requester,
                          std::function<void(const AddressResult&)> done) {
  AddressLookup& lookup = start(address, source, requester);
  if (const auto holder = lookup.query().waiter; !holder || host.quota.much_less_busy(requester, *holder))
    lookup.move_to(requester);
  return lookups_.await(address, std::move(done));
}

void AddressFinder::renew(const Address& address, const Address& source) {
  if (lookups_.find(address) == nullptr) env.stats.activity.add(Activity::refresh);
  start(address, source, std::nullopt);
}

std::optional<TimePoint> AddressFinder::asking_since(const Address& address) const {
  const AddressLookup* const lookup = lookups_.find(address);
  return lookup == nullptr ? std::nullopt : std::optional{lookup->query().started};
}

// Or finds the one that is under way.
AddressLookup& AddressFinder::start(const Address& address, const Address& source,
                                    std::optional<Requester> waiter) {
  AddressLookup& lookup =
      lookups_.start(address, static_cast<LookupContext&>(*this), address, source, waiter);
  by_transaction_[lookup.query().transaction] = &lookup;
  return lookup;
}

void AddressFinder::compare(const Address& address) {
  if (const std::optional<Neighbour> entry = kernel.read(address)) {
    if (entry->valid()) {
      learn(address, fact_of(*entry, port.info()));
    } else {
      // While we did not follow the entry, it may have named another owner before it failed.
      const AddressFact* const held = cache.compared(address) ? nullptr : cache.learnt(address);
      if (held != nullptr && held->as_of <= entry->confirmed) cache.lapse(address, entry->confirmed);
      on_neighbour(&*entry);
    }
  }
  cache.set_compared(address);
}

void AddressFinder::on_neighbour(const Neighbour* neighbour) {
  if (neighbour == nullptr) return cache.compare_anew();
  const Address& address = neighbour->address;
  AddressLookup* const lookup = lookups_.find(address);
  if (!neighbour->valid()) {
    cache.doubt(address, neighbour->confirmed + Duration{1});
    if (lookup != nullptr && neighbour->confirmed >= lookup->query().started)
      lookup->on_solicitation_failed();
  } else if (lookup != nullptr || cache.concerns(address)) {
    // Other entries are read when somebody asks. One that contradicts the hosts file may be gone by then.
    learn(address, fact_of(*neighbour, port.info()));
  }
}

void AddressFinder::on_claim(const Address& address, const PeerSender& sender) {
  if (can_be_owned(address)) learn(address, {owner_behind(sender), AddressOrigin::overheard, env.now()});
}

std::optional<TimePoint> AddressFinder::on_reply(const PeerMessage& reply, const PeerSender& sender) {
  if (const auto found = by_transaction_.find(reply.transaction); found != by_transaction_.end()) {
    AddressLookup& lookup = *found->second;
    const std::optional<TimePoint> sent = lookup.query().sent;
    if (!sent) return std::nullopt;
    if (reply.status == 0) {
      learn(lookup.query().address, {owner_behind(sender), AddressOrigin::peer_reply, *sent});
    } else {
      lookup.on_refusal(sender.gid);
    }
    return sent;
  }
  const Conflicts::Settled* const request = host.conflicts.on_late_reply(reply, sender.gid);
  if (request == nullptr) return std::nullopt;
  // Where the kernel's answer came first, this one still shows that the owner has a daemon.
  if (reply.status == 0) cache.note_daemon(request->address, owner_behind(sender));
  return request->sent;
}

void AddressFinder::learn(Address address, const AddressFact& fact) {
  if (host.own_addresses.contains(address)) return;
  const AddressFact* const held = cache.learnt(address);
  const AddressFact before = held == nullptr ? AddressFact{} : *held;
  if (!cache.learn(address, fact)) return;
  failures_.erase(address);
  if (before.owner.gid && before.owner.gid != fact.owner.gid) {
    env.stats.activity.add(Activity::address_moved);
    // Two kinds of move are no conflict: any port of a host may answer ARP, and a host's name passes from one
    // of its ports to another.
    if (is_from_peer(fact.source) &&
        !(is_rail_of(cache, address, before.owner.gid) && is_rail_of(cache, address, fact.owner.gid)))
      host.conflicts.moved(address, before.owner.gid, fact.owner.gid);
  }

  const AddressLookup* const lookup = lookups_.find(address);
  if (lookup == nullptr || !lookup->query().settled_by(fact.as_of)) return;
  // Evidence from before the file does not settle a dispute with it.
  if (const auto line = cache.filed(address); line && line->owner.gid != fact.owner.gid) return;
  if (is_from_peer(fact.source))
    group.on_answered(fact.source == AddressOrigin::overheard && lookup->asks_everyone());
  finish(address, {.gid = fact.owner.gid, .origin = fact.source}, fact.as_of);
}

void AddressFinder::on_end(Address address, Failure failure) {
  const AddressQuery& query = lookups_.find(address)->query();
  if (!query.waiter) return finish(address, {.failure = failure});
  // Its time has run out during a stall of ours.
  if (const TimePoint resumed = env.scheduler.resumed();
      resumed > query.started && env.now() < resumed + kPromptAnswer)
    return start_again(address);
  if (const std::optional<AddressFact> line = cache.filed(address)) {
    cache.lapse(address, env.now());
    cache.excuse(address);
    return finish(address, result_of(*line));
  }
  if (query.excused()) {
    port.outage().on_silence();
    cache.excuse(address);
    return finish(address, result_of(*cache.learnt(address), /*stale=*/true));
  }
  if (failure == Failure::no_peer_answered) {
    if (kernel.route(address, query.source).reach == IpReach::by_gateway) failure = Failure::behind_gateway;
    cache.lapse(address, env.now());
    failures_.add(address, failure, env.now());
  }
  finish(address, {.failure = failure});
}

void AddressFinder::finish(const Address& address, AddressResult result, std::optional<TimePoint> as_of) {
  const AddressQuery& query = lookups_.find(address)->query();
  by_transaction_.erase(query.transaction);
  if (query.sent) {
    host.conflicts.settled(
        {query.transaction, *query.sent, address, is_from_peer(result.origin) ? result.gid : Gid{}});
  }
  result.as_of = as_of.value_or(env.now());
  lookups_.finish(address, result);
}

void AddressFinder::check_sa() {
  if (env.now() < next_sa_check_) return;
  if (!port.sa().out() && !port.savings().spend()) {
    if (env.now() < next_unpaid_check_) return;
    next_unpaid_check_ = env.now() + kUnpaidCheckGap;
  }
  // While the SA is out, confirm() sends a request only if nobody waits for one yet.
  sa_check_.reset();
  next_sa_check_ = env.now() + kSaCheckGap;
  sa_check_ = port.features().confirm([this] { sa_check_.reset(); });
}

void AddressFinder::sync() {
  // A line of the hosts file has no lease, so no neighbour that contradicts it may be missed.
  kernel.sync(/*follow_always=*/host.hosts_file.lists_ips);
  group.on_channel_change();
}

void AddressFinder::on_own(const Address& address) {
  cache.erase(address);
  failures_.erase(address);
  if (lookups_.find(address) != nullptr) start_again(address);
}

void AddressFinder::abandon() {
  by_transaction_.clear();
  lookups_.clear();
  failures_.clear();
  sa_check_.reset();
}

size_t AddressFinder::forget_all() {
  failures_.clear();
  return cache.lapse_all();
}

}  // namespace acmd
