#include "paths/sources/path_sources.h"

#include <algorithm>
#include <utility>

namespace acmd {

void PathSources::follow_source(const LocalEnd& before) {
  // With another kind of membership, other ports are in reach.
  if (before.pkey && before.pkey != local_.pkey)
    port_.trust().note(observed::Change{Reason::port_changed, env_.now()});
  // The cache drops the path to this port, so no older one may take its place.
  if (before.lid && before.lid != local_.lid)
    port_.trust().note(observed::Change{Reason::contradicted, env_.now(), local_.gid});
  cache.follow_source(before);
  map.follow_source(before);
  routes.follow_source(before);
  if (local_.gid.prefix != before.gid.prefix) groups.clear();
}

Choice PathSources::choose(const PathQuery& query, const Demand& demand, bool any_service) const {
  const PathTrust& trust = port_.trust();
  Choice best;
  TimePoint newest = TimePoint::min();
  for (PathSource* const source : all) {
    std::optional<Candidate> found = source->find(query);
    if (!found) continue;
    found->assumes_no_qos = found->assumes_no_qos || any_service;
    if (found->assumes_no_qos && !port_.features().last_without_qos()) continue;

    const Judgement judgement = trust.judge(*found, demand);
    const bool newer = found->as_of > newest;
    newest = std::max(newest, found->as_of);
    if (best.candidate) {
      const auto rank = [](const Judgement& each) {
        return std::pair{each.action(), each.reason == Reason::sa_unavailable};
      };
      const bool agree = trust.compare(found->path, best.candidate->path, demand.at) == Difference::none;
      const bool decides = agree && rank(judgement) != rank(best.judgement);
      if (decides ? rank(judgement) > rank(best.judgement) : !newer) continue;
    }
    best = {found, judgement, source};
  }
  // Virtual functions share a LID, and the cache finds only one of them by it.
  if (!query.dgid && best.candidate && best.source != &cache && cache.gid_at(query.dlid)) {
    PathQuery by_gid = query;
    by_gid.dgid = best.candidate->path.dgid;
    return choose(by_gid, demand, any_service);
  }
  return best;
}

size_t PathSources::clear() {
  map.start_over();
  return cache.clear() + routes.clear() + groups.clear();
}

Gid PathSources::gid_at(Lid lid) const {
  const std::optional<Candidate> known = choose({.dlid = lid}, demand()).candidate;
  return known ? known->path.dgid : cache.gid_at(lid);
}

std::vector<Gid> PathSources::destinations(Gid after) const {
  GidPage page{after};
  cache.list(page);
  routes.list(page);
  groups.list(page);
  return std::move(page).take();
}

std::vector<CachedPath> PathSources::dump(Gid dgid) const {
  std::vector<CachedPath> paths;
  const auto add = [&](const PathConstraints& constraints, const Candidate& held) {
    const Judgement judgement = port_.trust().judge(held, demand());
    paths.push_back({constraints, held.path, held.origin, env_.now() - held.as_of, judgement.reason,
                     judgement.action() == Action::ask, static_cast<bool>(*held.use)});
  };
  // Of two plain paths, the one that would be served.
  const PathQuery plain{.dgid = dgid};
  std::optional<Candidate> route = routes.find(plain);
  const std::optional<Candidate> cached = cache.find(plain);
  if (route && cached && choose(plain, demand()).source != &routes) route.reset();
  cache.visit(dgid, [&](const PathConstraints& constraints, const Candidate& held) {
    if (!route || !cached || held.use != cached->use) add(constraints, held);
  });
  for (const std::optional<Candidate>& other : {route, groups.find(plain)}) {
    if (other) add({}, *other);
  }
  return paths;
}

}  // namespace acmd
