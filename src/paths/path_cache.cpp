#include "paths/path_cache.h"

#include <algorithm>
#include <map>
#include <utility>

namespace acmd {
namespace {

constexpr PathKey kPlain;

// Calls visit(key, entry) for each of a destination's paths.
void each_path(auto& destination, auto&& visit) {
  if (destination.plain) visit(kPlain, destination.plain);
  if (!destination.variants) return;
  for (auto& [key, entry] : *destination.variants) visit(key, entry);
}

}  // namespace

size_t PathCache::erase_if(Node& node, auto&& matches) {
  Destination& destination = node.second;
  size_t erased = 0;
  if (destination.plain && matches(kPlain, destination.plain)) {
    destination.plain = {};
    destination.unhidden_at = 0;
    ++erased;
  }
  if (destination.variants) {
    const size_t before = destination.variants->size();  // Abseil's erase_if counts only from 2022.
    absl::erase_if(*destination.variants, [&](const auto& both) { return matches(both.first, both.second); });
    erased += before - destination.variants->size();
    if (destination.variants->empty()) destination.variants.reset();
  }
  if (!destination.plain && !destination.variants) {
    unfile(node);
    destinations_.erase(Gid{node.first});
  }
  size_ -= erased;
  return erased;
}

size_t PathCache::erase_if(auto&& matches) {
  size_t erased = 0;
  for (auto next = destinations_.begin(); next != destinations_.end();) erased += erase_if(*next++, matches);
  return erased;
}

void PathCache::follow_source(bool new_membership) {
  const PortInfo& port = port_.info();
  if (new_membership) horizon_.move_to(env_.now());
  if (port.gid != source_gid_ || port.lmc != lmc_) clear();
  source_gid_ = port.gid;
  lmc_ = port.lmc;
  const Lid before = std::exchange(source_, port.lid);
  if (before == source_) return;
  erase_if([](const PathKey& key, const Entry& entry) {
    const PathRecord path = entry.path();
    return key.slid || path.dgid == path.sgid;
  });
  for (auto& [dgid, destination] : destinations_) {
    each_path(destination, [&](const PathKey&, Entry& entry) {
      // The SA may have given the new LID already, before the port's event came.
      PathRecord path = entry.path();
      path.slid.value = static_cast<uint16_t>(source_.value + path.slid.value - path.slid.base(lmc_).value);
      path.store(entry.stored.value);
    });
  }
}

PathKey PathCache::key_of(const PathQuery& query) const {
  // Under an LMC the SA starts with the base LIDs, but a constraint may lead it on to others.
  const bool unconstrained = query.constraints == PathConstraints{.reversible = query.constraints.reversible};
  const bool base_lids = query.dlid == query.dlid.base(lmc_) && (!query.slid || query.slid == source_);
  if (lmc_ == 0 || (unconstrained && base_lids)) return {.constraints = query.constraints};
  return {query.dlid, query.slid, query.constraints};
}

PathCache::Node* PathCache::node_of(Gid gid) {
  const auto found = destinations_.find(gid);
  return found == destinations_.end() ? nullptr : &*found;
}

PathCache::Node* PathCache::node_at(Lid lid) const {
  auto found = by_lid_.find(lid);
  if (found == by_lid_.end()) found = by_lid_.find(lid.base(lmc_));
  return found == by_lid_.end() ? nullptr : found->second;
}

Gid PathCache::gid_at(Lid lid) const {
  const Node* const node = node_at(lid);
  return node == nullptr ? Gid{} : node->first;
}

Verdict PathCache::verdict_on(const PathFact& fact) const {
  const Horizon horizon = port_.horizons().of_path(fact.value.dgid, fact.value.dlid.base(lmc_), fact.as_of);
  return judge(fact.as_of, std::max(horizon, horizon_), env_.path_term, env_.now());
}

// The path was given to a question with the same QoS fields and nothing else.
bool PathCache::serves_too(const PathRecord& path, const PathQuery& query) const {
  if (query.dlid || query.slid) {
    if (path.slid != source_ || (query.slid && query.slid != source_) ||
        (query.dlid && query.dlid != path.dlid))
      return false;
  }
  return already_meets(path, query.constraints);
}

PathCache::Match PathCache::match(const PathQuery& query) {
  Match best;
  Node* const node = query.dgid ? node_of(query.dgid) : node_at(query.dlid);
  if (node == nullptr) return best;
  Entry& plain = node->second.plain;
  if (plain && !names_qos_fields(query.constraints)) {
    if (const PathFact fact = plain.fact(); serves_too(fact.value, query))
      best = {&plain, &kPlain, verdict_on(fact)};
  }
  if (best.verdict != Verdict::serve && node->second.variants) match_variants(node->second, query, best);
  return best;
}

void PathCache::match_variants(const Destination& destination, const PathQuery& query, Match& best) {
  const auto consider = [&](const PathKey& key, bool asked_alike) {
    const auto found = destination.variants->find(key);
    if (found == destination.variants->end()) return;
    const PathFact fact = found->second.fact();
    if (asked_alike ? query.dlid && fact.value.dlid != query.dlid : !serves_too(fact.value, query)) return;
    const Verdict verdict = verdict_on(fact);
    const bool better = best.entry == nullptr || verdict < best.verdict ||
                        (verdict == best.verdict && found->second.stored.replaces(best.entry->stored));
    if (better) best = {&found->second, &found->first, verdict};
  };
  const PathConstraints& wanted = query.constraints;
  if (names_qos_fields(wanted)) {
    consider({.constraints = {.service_id = wanted.service_id, .qos_class = wanted.qos_class}}, false);
    if (best.verdict == Verdict::serve) return;
  }
  PathKey key = key_of(query);
  if (!std::exchange(key.constraints.reversible, true)) consider(key_of(query), true);
  consider(key, true);
}

bool PathCache::weigh_horizons(Destination& destination) const {
  const PathFact fact = destination.plain.fact();
  const PortHorizons& horizons = port_.horizons();
  if (!destination.plain ||
      horizons.of_destination(fact.value.dgid, fact.value.dlid.base(lmc_), fact.as_of).hides(fact.as_of))
    return false;
  destination.unhidden_at = horizons.changes();
  return true;
}

std::optional<Verdict> PathCache::offer(const PathQuery& query, Requester requester, PathFact& fact) {
  const Match best = match(query);
  if (best.entry == nullptr) return std::nullopt;
  note_use(*best.entry, requester);
  fact = best.entry->fact();
  return best.verdict;
}

std::optional<Verdict> PathCache::peek(const PathQuery& query, PathFact& fact, PathQuery* origin) {
  const Match best = match(query);
  if (best.entry == nullptr) return std::nullopt;
  fact = best.entry->fact();
  if (origin != nullptr) {
    *origin = {.dgid = fact.value.dgid,
               .slid = best.key->slid,
               .dlid = best.key->dlid,
               .constraints = best.key->constraints};
  }
  return best.verdict;
}

void PathCache::store(PathKey key, const PathFact& fact, std::optional<Requester> user) {
  const PathRecord& path = fact.value;
  // The port has moved, and its event is late. Should it move back first, that event would show no change.
  if (path.slid && !port_.info().has_lid(path.slid)) horizon_.move_to(env_.now());
  if (size_ >= env_.limits.paths) env_.stats.activity.add(Activity::eviction, prune());
  Node& node = *destinations_.try_emplace(path.dgid).first;
  Destination& destination = node.second;
  if (path.reversible && !key.constraints.reversible) {
    if (destination.variants) size_ -= destination.variants->erase(key);
    key.constraints.reversible = true;
  }

  if (!key.plain() && !destination.variants) destination.variants = std::make_unique<Variants>();
  Entry& entry = key.plain() ? destination.plain : (*destination.variants)[key];
  if (user) note_use(entry, *user);
  if (!entry) {
    ++size_;
  } else if (!fact.replaces(entry.fact())) {
    return;
  } else if (const PathRecord before = entry.path(); before != path) {
    env_.stats.activity.add(Activity::path_changed);
    env_.log.verbose(Topic::fabric, "the path to {} has changed: LID {}, SL {}, {}, MTU {}", path.dgid,
                     path.dlid, path.sl, path.rate, path.mtu);
    // Not for the SL, which some routing engines pick at random.
    if (before.mtu != path.mtu || before.rate != path.rate) port_.horizons().move(path.dgid, fact.as_of);
  }
  entry.stored = {.source = fact.source, .as_of = fact.as_of};
  path.store(entry.stored.value);
  destination.unhidden_at = 0;
  locate(node, key, fact);
}

void PathCache::locate(Node& node, const PathKey& key, const PathFact& fact) {
  const Lid base = fact.value.dlid.base(lmc_);
  const Lid before = node.second.lid;
  const bool arrives = before.base(lmc_) != base;
  // A switch has one LID whatever the LMC, which only the plain path is sure to show.
  const Lid lid = key.plain() ? fact.value.dlid : arrives ? base : before;
  if (lid != before) unfile(node);
  node.second.lid = lid;
  // All that lies behind a router has the router's LID.
  const Node* const displaced =
      node.first.prefix == source_gid_.prefix ? std::exchange(by_lid_[lid], &node) : nullptr;
  // Questions that went out together have one date, but the SA has answered them one after the other.
  if (arrives && displaced != nullptr && displaced != &node && fact.source == PathOrigin::sa_query)
    port_.horizons().move(displaced->first, fact.as_of + Duration{1});
  if (arrives && (before || displaced != nullptr))
    return port_.horizons().sighted(node.first, base, fact.as_of);
  tell_others(fact);
}

void PathCache::tell_others(const PathFact& fact) {
  const PortInfo& port = port_.info();
  const bool has_others = port.pkeys.size() > 1 || env_.options.route_prot == RouteProtocol::acm;
  if (has_others && fact.value.dgid.prefix == source_gid_.prefix && fact.value.dlid.is_unicast())
    port_.horizons().sighted(fact.value.dgid, fact.value.dlid.base(lmc_), fact.as_of);
}

void PathCache::unfile(const Node& node) {
  const auto filed = by_lid_.find(node.second.lid);
  if (filed != by_lid_.end() && filed->second == &node) by_lid_.erase(filed);
}

size_t PathCache::erase(const PathQuery& query) {
  // Where there is no path at all, there is none under constraints either.
  const bool all = key_of(query).plain();
  size_t erased = 0;
  for (Match found = match(query); found.entry != nullptr; found = match(query)) {
    erased += erase_if(*node_of(found.entry->path().dgid),
                       [&](const PathKey&, const Entry& entry) { return all || &entry == found.entry; });
  }
  return erased;
}

size_t PathCache::erase(Gid dgid) {
  Node* const node = node_of(dgid);
  return node == nullptr ? 0 : erase_if(*node, [](const PathKey&, const Entry&) { return true; });
}

size_t PathCache::clear() {
  destinations_ = {};
  by_lid_ = {};
  return std::exchange(size_, 0);
}

// Drops the less recently used half of the paths of whoever has most, so that a flood displaces only itself.
size_t PathCache::prune() {
  std::map<Requester, std::vector<TimePoint>> uses;
  for (const auto& [gid, destination] : destinations_) {
    each_path(destination,
              [&](const PathKey&, const Entry& entry) { uses[entry.owner].push_back(entry.last_used); });
  }
  if (uses.empty()) return 0;
  auto& largest = *std::ranges::max_element(uses, {}, [](const auto& both) { return both.second.size(); });
  const auto median = largest.second.begin() + std::ssize(largest.second) / 2;
  std::ranges::nth_element(largest.second, median);
  return erase_if([&](const PathKey&, const Entry& entry) {
    return entry.owner == largest.first && entry.last_used <= *median;
  });
}

void PathCache::reserve(size_t destinations) {
  destinations_.reserve(destinations);
  by_lid_.reserve(destinations);
}

void PathCache::list(GidPage& page) const {
  for (const auto& [gid, destination] : destinations_) page.offer(gid);
}

std::vector<CachedPath> PathCache::dump(Gid dgid) const {
  std::vector<CachedPath> paths;
  const auto found = destinations_.find(dgid);
  if (found == destinations_.end()) return paths;
  each_path(found->second, [&](const PathKey& key, const Entry& entry) {
    const PathFact fact = entry.fact();
    paths.push_back({key.constraints, fact.value, fact.source, env_.now() - fact.as_of,
                     verdict_on(fact) == Verdict::confirm, entry.last_used != TimePoint{}});
  });
  return paths;
}

}  // namespace acmd
