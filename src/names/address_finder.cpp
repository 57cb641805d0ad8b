#include "names/address_finder.h"

#include <algorithm>
#include <utility>

#include "base/waiters.h"
#include "config/default_names.h"

namespace acmd {
namespace {

// Owners that are being asked. Their replies fit any receive queue that a job could work with.
constexpr size_t kOwnersAtOnce = 64;
constexpr size_t kOwnersAtOncePerRequester = 32;
constexpr Duration kSaCheckGap = 1s;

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

// Whether the port goes by NAME-n. Two hosts of one name still clash there.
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

// A look-up, and who waits for it.
struct AddressFinder::Flight {
  Flight(AddressFinder& finder, const Address& address, const Address& source,
         std::optional<Requester> requester)
      : lookup(finder.context_, address, source, requester),
        deserted(finder.env_.scheduler,
                 [this, &finder] {
                   if (waiters.empty()) finder.finish(*this, {.failure = Failure::no_peer_answered});
                 }),
        waiters([this] { deserted.start({}); }) {}

  AddressLookup lookup;
  Timer deserted;
  Waiters<const AddressResult&> waiters;
};

AddressFinder::AddressFinder(HostNames& host, Port& port, PeerChannel& channel, Announcer& own)
    : env_(host.env),
      host_(host),
      port_(port),
      cache_(env_, host.hosts_file, host.given_up),
      kernel_(env_, host.ip_stack, own,
              {.on_change = [this](const Neighbour& neighbour) { on_neighbour(neighbour); },
               .on_gap = [this] { cache_.compare_anew(); }}),
      group_(env_, port, channel),
      owners_(env_.scheduler, kOwnersAtOnce, kOwnersAtOncePerRequester),
      context_{host,
               port,
               channel,
               own,
               group_,
               owners_,
               kernel_,
               cache_,
               [this](AddressLookup& lookup, Failure failure) { on_end(lookup, failure); },
               [this](const Address& address, const AddressFact& fact) { learn(Address{address}, fact); },
               [this] { check_sa(); }} {}

AddressFinder::~AddressFinder() = default;

std::optional<AddressResult> AddressFinder::find(const Address& address, const Address& source) {
  if (!can_be_owned(address)) return AddressResult{.failure = Failure::bad_destination};
  kernel_.note_use();
  // Under `route_prot acm` a peer's own word spares the SA, so the kernel's is taken only on its silence.
  const bool peers_first = env_.options.route_prot == RouteProtocol::acm &&
                           cache_.learnt(address) == nullptr && !cache_.filed(address);
  const bool compared = cache_.compared(address);
  if (!compared && !peers_first) compare(address);

  AddressCache::Judged judged = cache_.use(address);
  if (judged.verdict == Verdict::confirm && port_.sa().out() && cache_.excused(address)) {
    AddressResult result = result_of(*judged.fact);
    result.stale = true;
    return result;
  }
  if (judged.verdict == Verdict::confirm && judged.fact != nullptr && compared) {
    // The kernel tells of no confirmation that leaves its entry as it is.
    compare(address);
    judged = cache_.use(address);
  }
  if (judged.verdict == Verdict::renew) renew(address, source);
  if (judged.verdict != Verdict::confirm) return result_of(*judged.fact);
  if (judged.fact != nullptr) return std::nullopt;

  if (const auto failure = failures_.find(address, env_.now())) return AddressResult{.failure = *failure};
  const IpReach reach = kernel_.route(address, source).reach;
  if (reach == IpReach::broadcast) return AddressResult{.failure = Failure::bad_destination};
  if (reach == IpReach::by_gateway) return AddressResult{.failure = Failure::behind_gateway};
  return std::nullopt;
}

Ticket AddressFinder::ask(const Address& address, const Address& source, Requester requester,
                          std::function<void(const AddressResult&)> done) {
  Flight* flight = flight_for(address);
  if (flight == nullptr) {
    flight = &start(address, source, requester);
  } else if (flight->lookup.renewal() ||
             host_.quota.open(requester) < host_.quota.open(flight->lookup.requester())) {
    // It may be queued behind a flood of the first asker's, or behind renewals, which must not hold up this
    // one.
    flight->lookup.move_to(requester);
  }
  return flight->waiters.add(std::move(done));
}

void AddressFinder::renew(const Address& address, const Address& source) {
  if (flight_for(address) != nullptr) return;
  env_.stats.activity.add(Activity::refresh);
  start(address, source, std::nullopt);
}

std::optional<TimePoint> AddressFinder::asking_since(const Address& address) const {
  const Flight* const flight = flight_for(address);
  return flight == nullptr ? std::nullopt : std::optional{flight->lookup.started()};
}

AddressFinder::Flight& AddressFinder::start(const Address& address, const Address& source,
                                            std::optional<Requester> requester) {
  Flight& flight = *(flights_[address] = std::make_unique<Flight>(*this, address, source, requester));
  by_transaction_[flight.lookup.transaction()] = &flight;
  return flight;
}

AddressFinder::Flight* AddressFinder::flight_for(const Address& address) const {
  const auto found = flights_.find(address);
  return found == flights_.end() ? nullptr : found->second.get();
}

void AddressFinder::compare(const Address& address) {
  if (const std::optional<Neighbour> entry = kernel_.read(address)) {
    if (entry->valid()) {
      learn(address, fact_of(*entry, port_.info()));
    } else {
      on_neighbour(*entry);
    }
  }
  cache_.set_compared(address);
}

void AddressFinder::on_neighbour(const Neighbour& neighbour) {
  Flight* const flight = flight_for(neighbour.address);
  if (neighbour.valid()) {
    // What nobody has asked for is read when somebody does. But it may be gone by then, and the file be
    // wrong.
    if (flight != nullptr || cache_.mentions(neighbour.address) || cache_.filed(neighbour.address))
      learn(neighbour.address, fact_of(neighbour, port_.info()));
    return;
  }
  cache_.doubt(neighbour.address, neighbour.confirmed + Duration{1});
  if (flight != nullptr && neighbour.confirmed >= flight->lookup.started()) flight->lookup.on_probe_failed();
}

void AddressFinder::on_claim(const Address& address, const PeerSender& sender) {
  if (can_be_owned(address)) learn(address, {owner_behind(sender), AddressOrigin::overheard, env_.now()});
}

std::optional<TimePoint> AddressFinder::on_reply(const PeerMessage& reply, const PeerSender& sender) {
  if (const auto found = by_transaction_.find(reply.transaction); found != by_transaction_.end()) {
    AddressLookup& lookup = found->second->lookup;
    const std::optional<TimePoint> sent = lookup.sent();
    if (!sent) return std::nullopt;
    if (reply.status == 0) {
      learn(Address{lookup.address()}, {owner_behind(sender), AddressOrigin::peer_reply, *sent});
    } else {
      lookup.on_refusal(sender.gid);
    }
    return sent;
  }
  const Conflicts::Settled* const request = host_.conflicts.on_late_reply(reply, sender.gid);
  if (request == nullptr) return std::nullopt;
  // Where the kernel was quicker, the reply still says how to ask again.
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
    // The kernel takes a reply from any of a host's rails, and a host's name follows to a live one. Neither
    // is a second claim.
    if (is_from_peer(fact.source) &&
        !(is_rail_of(cache_, address, before.value.gid) && is_rail_of(cache_, address, fact.value.gid)))
      host_.conflicts.moved(address, before.value.gid, fact.value.gid);
  }

  Flight* const flight = flight_for(address);
  if (flight == nullptr || !flight->lookup.settled_by(fact.as_of)) return;
  // Evidence from before the file does not settle a dispute with it.
  if (const auto line = cache_.filed(address); line && line->value.gid != fact.value.gid) return;
  if (is_from_peer(fact.source))
    group_.on_answered(fact.source == AddressOrigin::overheard && flight->lookup.asks_everyone());
  finish(*flight, {.gid = fact.value.gid, .origin = fact.source}, fact.as_of);
}

void AddressFinder::on_end(const AddressLookup& lookup, Failure failure) {
  const Address& address = lookup.address();
  Flight& flight = *flight_for(address);
  if (lookup.renewal()) return finish(flight, {.failure = failure});

  const AddressFact* const learnt = cache_.learnt(address);
  if (const std::optional<AddressFact> line = cache_.filed(address)) {
    cache_.lapse(address, env_.now());
    return finish(flight, result_of(*line));
  }
  if (learnt != nullptr && port_.sa().out()) {
    cache_.excuse(address);
    AddressResult result = result_of(*learnt);
    result.stale = true;
    return finish(flight, result);
  }
  if (failure == Failure::no_peer_answered) {
    cache_.lapse(address, env_.now());
    failures_.add(address, failure, env_.now());
  }
  finish(flight, {.failure = failure});
}

void AddressFinder::finish(Flight& flight, AddressResult result, std::optional<TimePoint> as_of) {
  const AddressLookup& lookup = flight.lookup;
  by_transaction_.erase(lookup.transaction());
  if (const std::optional<TimePoint> sent = lookup.sent()) {
    host_.conflicts.settled(
        {lookup.transaction(), *sent, lookup.address(), is_from_peer(result.origin) ? result.gid : Gid{}});
  }
  const auto finished = flights_.extract(lookup.address());
  result.as_of = as_of.value_or(env_.now());
  flight.waiters.notify(result);
}

void AddressFinder::check_sa() {
  if (env_.now() < next_sa_check_) return;
  // An SA that is out gets a new try only for a new waiter.
  sa_check_.reset();
  next_sa_check_ = env_.now() + kSaCheckGap;
  sa_check_ = port_.features().confirm([this] { sa_check_.reset(); });
}

void AddressFinder::sync() {
  // A line of the file has no lease, so what speaks against it must be heard whenever it comes.
  kernel_.sync(/*follow_always=*/host_.hosts_file.lists_ips());
  group_.on_channel_change();
}

void AddressFinder::on_own(const Address& address) {
  cache_.erase(address);
  // Its questions start again, and find it among the host's own, unless it has moved on by then.
  if (Flight* const flight = flight_for(address)) finish(*flight, {.origin = AddressOrigin::local});
}

void AddressFinder::abandon() {
  by_transaction_.clear();
  flights_.clear();
  failures_.clear();
  sa_check_.reset();
}

size_t AddressFinder::forget_all() {
  failures_.clear();
  return cache_.lapse_all();
}

}  // namespace acmd
