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
    if (fact != nullptr && fact->value.gid == port) return true;
  }
  return false;
}

AddressOwner owner_behind(const PeerSender& sender) { return {sender.gid, sender.lid, sender.queue_pair}; }

}  // namespace

AddressFinder::AddressFinder(HostNames& host, Port& port, PeerChannel& channel, Announcer& own)
    : env_(host.env),
      host_(host),
      port_(port),
      cache_(env_, host.hosts_file, host.given_up),
      kernel_(env_, host.ip_stack, own,
              {.on_change = [this](const Neighbour& neighbour) { on_neighbour(neighbour); },
               .on_gap = [this] { cache_.compare_anew(); }}),
      group_(env_, port, channel),
      context_{host,
               port,
               channel,
               own,
               group_,
               owners_,
               kernel_,
               cache_,
               std::bind_front(&AddressFinder::on_end, this),
               std::bind_front(&AddressFinder::learn, this),
               [this] { check_sa(); }},
      lookups_(env_.scheduler, [this](const Address& address, AddressLookup&) { finish(address, {}); }) {}

std::optional<AddressResult> AddressFinder::find(const Address& address, const Address& source,
                                                 bool impatient) {
  if (!can_be_owned(address)) return AddressResult{.failure = Failure::bad_destination};
  kernel_.note_use();
  // Under `route_prot acm` a peer's reply spares the SA a path query, so the kernel's table comes second.
  const bool peers_first = env_.options.route_prot == RouteProtocol::acm && !cache_.last_owner(address);
  const bool compared = cache_.compared(address);
  if (!compared && !peers_first) compare(address);

  std::optional<AddressCache::Candidate> known = cache_.find(address);
  if (known && known->verdict == Verdict::confirm) {
    if (port_.outage().known() && cache_.excused(address)) return result_of(known->fact, /*stale=*/true);
    // The kernel sends no notice when it confirms an entry that stays the same.
    if (compared) compare(address);
    known = cache_.find(address);
  }
  if (known) {
    cache_.note_use(address, known->verdict);
    if (known->verdict == Verdict::renew) renew(address, source);
    return known->verdict == Verdict::confirm ? std::nullopt : std::optional{result_of(known->fact)};
  }

  if (const auto failure = failures_.find(address, env_.now())) return AddressResult{.failure = *failure};
  const IpReach reach = kernel_.route(address, source).reach;
  if (reach == IpReach::broadcast) return AddressResult{.failure = Failure::bad_destination};
  if (reach != IpReach::by_gateway || !impatient) return std::nullopt;
  prefetch(address, source);
  return AddressResult{.failure = Failure::behind_gateway};
}

// Most addresses behind a gateway are not on this fabric, and every host may want the same one. One host's
// request a minute is enough, since an owner that is asked then multicasts its address (see Announcer).
void AddressFinder::prefetch(const Address& address, const Address& source) {
  if (lookups_.size() >= kMostPrefetches || !group_.quiet()) return;
  if (lookups_.find(address) != nullptr || asked_for_.find(address, env_.now())) return;
  asked_for_.add(address, true, env_.now());
  start(address, source, std::nullopt).make_prefetch();
}

void AddressFinder::on_request_heard(const Address& address) {
  group_.on_heard();
  if (address.is_ip()) asked_for_.add(address, true, env_.now());
  if (const AddressLookup* const lookup = lookups_.find(address);
      lookup != nullptr && lookup->prefetch_pending())
    finish(address, {});
}

Ticket AddressFinder::ask(const Address& address, const Address& source, Requester requester,
                          std::function<void(const AddressResult&)> done) {
  AddressLookup& lookup = start(address, source, requester);
  if (const auto holder = lookup.query().waiter; !holder || host_.quota.much_less_busy(requester, *holder))
    lookup.move_to(requester);
  return lookups_.await(address, std::move(done));
}

void AddressFinder::renew(const Address& address, const Address& source) {
  if (lookups_.find(address) == nullptr) env_.stats.activity.add(Activity::refresh);
  start(address, source, std::nullopt);
}

std::optional<TimePoint> AddressFinder::asking_since(const Address& address) const {
  const AddressLookup* const lookup = lookups_.find(address);
  return lookup == nullptr ? std::nullopt : std::optional{lookup->query().started};
}

// Or finds the one that is under way.
AddressLookup& AddressFinder::start(const Address& address, const Address& source,
                                    std::optional<Requester> waiter) {
  AddressLookup& lookup = lookups_.start(address, context_, address, source, waiter);
  by_transaction_[lookup.query().transaction] = &lookup;
  return lookup;
}

void AddressFinder::compare(const Address& address) {
  if (const std::optional<Neighbour> entry = kernel_.read(address)) {
    if (entry->valid()) {
      learn(address, fact_of(*entry, port_.info()));
    } else {
      // While we did not follow the entry, it may have named another owner before it failed.
      const AddressFact* const known = cache_.compared(address) ? nullptr : cache_.learnt(address);
      if (known != nullptr && known->as_of <= entry->confirmed) cache_.lapse(address, entry->confirmed);
      on_neighbour(*entry);
    }
  }
  cache_.set_compared(address);
}

void AddressFinder::on_neighbour(const Neighbour& neighbour) {
  const Address& address = neighbour.address;
  AddressLookup* const lookup = lookups_.find(address);
  if (!neighbour.valid()) {
    cache_.doubt(address, neighbour.confirmed + Duration{1});
    if (lookup != nullptr && neighbour.confirmed >= lookup->query().started) lookup->on_solicitation_failed();
  } else if (lookup != nullptr || cache_.mentions(address) || cache_.filed(address)) {
    // Other entries are read when somebody asks. One that contradicts the hosts file may be gone by then.
    learn(address, fact_of(neighbour, port_.info()));
  }
}

void AddressFinder::on_claim(const Address& address, const PeerSender& sender) {
  if (can_be_owned(address)) learn(address, {owner_behind(sender), AddressOrigin::overheard, env_.now()});
}

std::optional<TimePoint> AddressFinder::on_reply(const PeerMessage& reply, const PeerSender& sender) {
  if (const auto found = by_transaction_.find(reply.transaction); found != by_transaction_.end()) {
    AddressLookup& lookup = *found->second;
    const std::optional<TimePoint> sent = lookup.query().sent;
    if (!sent) return std::nullopt;
    if (reply.status == 0) {
      learn(Address{lookup.query().address}, {owner_behind(sender), AddressOrigin::peer_reply, *sent});
    } else {
      lookup.on_refusal(sender.gid);
    }
    return sent;
  }
  const Conflicts::Settled* const request = host_.conflicts.on_late_reply(reply, sender.gid);
  if (request == nullptr) return std::nullopt;
  // Where the kernel's answer came first, this one still shows that the owner has a daemon.
  if (reply.status == 0) cache_.note_daemon(request->address, owner_behind(sender));
  return request->sent;
}

void AddressFinder::learn(const Address& address, const AddressFact& fact) {
  if (host_.own_addresses.contains(address)) return;
  const AddressFact* const held = cache_.learnt(address);
  const AddressFact before = held == nullptr ? AddressFact{} : *held;
  if (!cache_.learn(address, fact)) return;
  failures_.erase(address);
  if (before.value.gid && before.value.gid != fact.value.gid) {
    env_.stats.activity.add(Activity::address_moved);
    // Two kinds of move are no conflict: any port of a host may answer ARP, and a host's name passes from one
    // of its ports to another.
    if (is_from_peer(fact.source) &&
        !(is_rail_of(cache_, address, before.value.gid) && is_rail_of(cache_, address, fact.value.gid)))
      host_.conflicts.moved(address, before.value.gid, fact.value.gid);
  }

  const AddressLookup* const lookup = lookups_.find(address);
  if (lookup == nullptr || !lookup->query().settled_by(fact.as_of)) return;
  // Evidence from before the file does not settle a dispute with it.
  if (const auto line = cache_.filed(address); line && line->value.gid != fact.value.gid) return;
  if (is_from_peer(fact.source))
    group_.on_answered(fact.source == AddressOrigin::overheard && lookup->asks_everyone());
  finish(address, {.gid = fact.value.gid, .origin = fact.source}, fact.as_of);
}

void AddressFinder::on_end(const Address& address, Failure failure) {
  const AddressQuery& query = lookups_.find(address)->query();
  if (!query.waiter) return finish(address, {.failure = failure});
  // Its time has run out during a stall of ours.
  if (const TimePoint resumed = env_.scheduler.resumed();
      resumed > query.started && env_.now() < resumed + kPromptAnswer)
    return start_again(address);
  if (const std::optional<AddressFact> line = cache_.filed(address)) {
    cache_.lapse(address, env_.now());
    return finish(address, result_of(*line));
  }
  if (query.excused()) {
    port_.outage().on_silence();
    cache_.excuse(address);
    return finish(address, result_of(*cache_.learnt(address), /*stale=*/true));
  }
  if (failure == Failure::no_peer_answered) {
    if (kernel_.route(address, query.source).reach == IpReach::by_gateway) failure = Failure::behind_gateway;
    cache_.lapse(address, env_.now());
    failures_.add(address, failure, env_.now());
  }
  finish(address, {.failure = failure});
}

void AddressFinder::finish(const Address& address, AddressResult result, std::optional<TimePoint> as_of) {
  const AddressQuery& query = lookups_.find(address)->query();
  by_transaction_.erase(query.transaction);
  if (query.sent) {
    host_.conflicts.settled(
        {query.transaction, *query.sent, address, is_from_peer(result.origin) ? result.gid : Gid{}});
  }
  result.as_of = as_of.value_or(env_.now());
  lookups_.finish(address, result);
}

void AddressFinder::check_sa() {
  if (env_.now() < next_sa_check_) return;
  if (!port_.sa().out() && !port_.savings().spend()) {
    if (env_.now() < next_unpaid_check_) return;
    next_unpaid_check_ = env_.now() + kUnpaidCheckGap;
  }
  // While the SA is out, confirm() sends a request only if nobody waits for one yet.
  sa_check_.reset();
  next_sa_check_ = env_.now() + kSaCheckGap;
  sa_check_ = port_.features().confirm([this] { sa_check_.reset(); });
}

void AddressFinder::sync() {
  // A line of the hosts file has no lease, so no neighbour that contradicts it may be missed.
  kernel_.sync(/*follow_always=*/host_.hosts_file.lists_ips());
  group_.on_channel_change();
}

void AddressFinder::on_own(const Address& address) {
  cache_.erase(address);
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
  return cache_.lapse_all();
}

}  // namespace acmd
