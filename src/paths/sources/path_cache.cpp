#include "paths/sources/path_cache.h"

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

QosFields PathCache::Entry::given_for() const {
  return {for_service_id ? std::optional{path.service_id} : std::nullopt,
          for_qos_class ? std::optional{path.qos_class} : std::nullopt};
}

Candidate PathCache::Entry::candidate(const PathKey& key) const {
  Candidate shared{.path = path, .origin = origin, .as_of = as_of, .use = &use};
  if (!key.constraints.service_id || !echoes_service_id) shared.path.service_id = 0;
  if (!key.constraints.qos_class || !echoes_qos_class) shared.path.qos_class = 0;
  return shared;
}

size_t PathCache::erase_if(Node& node, auto&& matches) {
  Destination& destination = node.second;
  size_t erased = 0;
  if (destination.plain && matches(kPlain, destination.plain)) {
    destination.plain = {};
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

void PathCache::follow_source(const LocalEnd& before) {
  if (local_.gid != before.gid || local_.lmc != before.lmc) clear();
  if (local_.lid == before.lid) return;
  erase_if(
      [](const PathKey& key, const Entry& entry) { return key.slid || entry.path.dgid == entry.path.sgid; });
  for (auto& [dgid, destination] : destinations_) {
    each_path(destination, [&](const PathKey&, Entry& entry) {
      Lid& slid = entry.path.slid;
      slid.value = static_cast<uint16_t>(local_.lid.value + slid.value - before.lid.value);
    });
  }
}

PathQuery PathCache::shared_form(PathQuery query) const {
  if (!port_.features().last_with_qos()) QosFields{}.write_to(query.constraints);
  return query;
}

PathKey PathCache::key_of(const PathQuery& query) const {
  // Under an LMC the SA starts with the base LIDs, but a constraint may lead it on to others.
  const bool unconstrained = query.constraints == PathConstraints{.reversible = query.constraints.reversible};
  const bool base_lids =
      query.dlid == query.dlid.base(local_.lmc) && (!query.slid || query.slid == local_.lid);
  if (local_.lmc == 0 || (unconstrained && base_lids)) return {.constraints = query.constraints};
  return {query.dlid, query.slid, query.constraints};
}

PathCache::Node* PathCache::node_of(Gid gid) const {
  const auto found = destinations_.find(gid);
  return found == destinations_.end() ? nullptr : const_cast<Node*>(&*found);
}

PathCache::Node* PathCache::node_at(Lid lid) const {
  auto found = by_lid_.find(lid);
  if (found == by_lid_.end()) found = by_lid_.find(lid.base(local_.lmc));
  return found == by_lid_.end() ? nullptr : found->second;
}

Gid PathCache::gid_at(Lid lid) const {
  const Node* const node = node_at(lid);
  return node == nullptr ? Gid{} : node->first;
}

// The path was given to a question with the same QoS fields and nothing else.
bool PathCache::serves_too(const PathRecord& path, const PathQuery& query) const {
  return ((!query.dlid && !query.slid) || path.slid == local_.lid) && already_meets(path, query);
}

PathCache::Match PathCache::match(const PathQuery& asked) const {
  Match best;
  Node* const node = asked.dgid ? node_of(asked.dgid) : node_at(asked.dlid);
  if (node == nullptr) return best;
  const PathQuery query = shared_form(asked);
  const QosFields fields = QosFields::of(query.constraints);
  Destination& destination = node->second;
  if (destination.plain && !fields && serves_too(destination.plain.path, query))
    best = {&destination.plain, &kPlain};
  if (!destination.variants) return best;

  const auto consider = [&](const PathKey& key, bool asked_alike) {
    const auto found = destination.variants->find(key);
    if (found == destination.variants->end()) return;
    Entry& entry = found->second;
    if (asked_alike ? query.dlid && entry.path.dlid != query.dlid : !serves_too(entry.path, query)) return;
    if (best.entry == nullptr || entry.as_of > best.entry->as_of) best = {&entry, &found->first};
  };
  PathKey unconstrained;
  fields.write_to(unconstrained.constraints);
  if (fields) consider(unconstrained, false);
  PathKey key = key_of(query);
  if (!std::exchange(key.constraints.reversible, true)) consider(key_of(query), true);
  if (key != unconstrained) consider(key, true);
  return best;
}

std::optional<Candidate> PathCache::find(const PathQuery& query) const {
  const auto [entry, key] = match(query);
  if (entry == nullptr) return std::nullopt;
  std::optional<Candidate> found = entry->candidate(*key);
  found->assumes_no_qos = entry->given_for() != QosFields::of(query.constraints);
  return found;
}

PathQuery PathCache::renewal_of(const PathQuery& query) const {
  const auto [entry, key] = match(query);
  if (entry == nullptr) return query;
  PathQuery renewal{
      .dgid = entry->path.dgid, .slid = key->slid, .dlid = key->dlid, .constraints = key->constraints};
  entry->given_for().write_to(renewal.constraints);
  return renewal;
}

void PathCache::store(const PathQuery& query, const Candidate& said, std::optional<Requester> user) {
  PathRecord path = said.path;
  PathKey key = key_of(shared_form(query));
  const QosFields fields = QosFields::of(query.constraints);
  path.service_id = fields.service_id.value_or(0);
  path.qos_class = fields.qos_class.value_or(0);

  if (size_ >= env_.limits.paths) env_.stats.activity.add(Activity::eviction, prune());
  Node& node = *destinations_.try_emplace(path.dgid).first;
  Destination& destination = node.second;
  // What the same question was told under QoS would come back with QoS, in place of this newer word.
  if (const PathKey whole = key_of(query); whole != key && destination.variants)
    size_ -= destination.variants->erase(whole);
  if (path.reversible && !key.constraints.reversible) {
    if (destination.variants) size_ -= destination.variants->erase(key);
    key.constraints.reversible = true;
  }

  if (!key.plain() && !destination.variants) destination.variants = std::make_unique<Variants>();
  Entry& entry = key.plain() ? destination.plain : (*destination.variants)[key];
  if (user) entry.use.note(*user, env_.now());
  if (!entry) {
    ++size_;
  } else if (said.as_of < entry.as_of) {
    return;
  } else if (port_.trust().compare(entry.path, path, said.as_of) != Difference::none) {
    env_.stats.activity.add(Activity::path_changed);
    env_.log.verbose(Topic::fabric, "the path to {} has changed: LID {}, SL {}, {}, MTU {}", path.dgid,
                     path.dlid, path.sl, path.rate, path.mtu);
  }
  entry = {path,
           said.origin,
           fields.service_id.has_value(),
           fields.qos_class.has_value(),
           said.path.service_id != 0,
           said.path.qos_class != 0,
           said.as_of,
           entry.use};
  file_by_lid(node, key, path.dlid);
}

void PathCache::file_by_lid(Node& node, const PathKey& key, Lid dlid) {
  const Lid before = node.second.lid;
  // A switch has one LID whatever the LMC, which only the plain path is sure to show.
  const Lid lid = key.plain()                                        ? dlid
                  : before.base(local_.lmc) != dlid.base(local_.lmc) ? dlid.base(local_.lmc)
                                                                     : before;
  if (lid != before) unfile(node);
  node.second.lid = lid;
  // All that lies behind a router has the router's LID.
  if (node.first.prefix == local_.gid.prefix) by_lid_[lid] = &node;
}

void PathCache::unfile(const Node& node) {
  const auto filed = by_lid_.find(node.second.lid);
  if (filed != by_lid_.end() && filed->second == &node) by_lid_.erase(filed);
}

size_t PathCache::erase(const PathQuery& query) {
  // Where there is no path at all, there is none under constraints either.
  const bool all = key_of(shared_form(query)).plain();
  size_t erased = 0;
  for (Match found = match(query); found.entry != nullptr; found = match(query)) {
    erased += erase_if(*node_of(found.entry->path.dgid),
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
              [&](const PathKey&, const Entry& entry) { uses[entry.use.owner].push_back(entry.use.last); });
  }
  if (uses.empty()) return 0;
  auto& largest = *std::ranges::max_element(uses, {}, [](const auto& both) { return both.second.size(); });
  const auto median = largest.second.begin() + std::ssize(largest.second) / 2;
  std::ranges::nth_element(largest.second, median);
  return erase_if([&](const PathKey&, const Entry& entry) {
    return entry.use.owner == largest.first && entry.use.last <= *median;
  });
}

void PathCache::reserve(size_t destinations) {
  destinations_.reserve(destinations);
  by_lid_.reserve(destinations);
}

void PathCache::list(GidPage& page) const {
  for (const auto& [gid, destination] : destinations_) page.offer(gid);
}

void PathCache::visit(Gid dgid,
                      const std::function<void(const PathConstraints&, const Candidate&)>& visit) const {
  if (const Node* const node = node_of(dgid))
    each_path(node->second, [&](auto& key, auto& entry) { visit(key.constraints, entry.candidate(key)); });
}

}  // namespace acmd
