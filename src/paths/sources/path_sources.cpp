#include "paths/sources/path_sources.h"

#include <algorithm>
#include <utility>

namespace acmd {

void PathSources::follow_source(PKey pkey) {
  // With another kind of membership, other ports are in reach.
  if (pkey_ && pkey_ != pkey) port_.trust().note(observed::Change{Reason::port_changed, env_.now()});
  pkey_ = pkey;
  cache_.follow_source();
  map_.follow_source(pkey);
  routes_.follow_source(pkey);
}

Demand PathSources::demand() const {
  return {
      .partition = pkey_, .at = env_.now(), .no_qos = port_.features().verdict(env_.options.route_refresh)};
}

Choice PathSources::choose(const PathQuery& query, const Demand& demand, bool any_service) const {
  const PathTrust& trust = port_.trust();
  Choice best;
  TimePoint newest = TimePoint::min();
  for (PathSource* const source : all_) {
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
  return best;
}

size_t PathSources::clear() {
  map_.start_over();
  return cache_.clear() + routes_.clear();
}

Gid PathSources::gid_at(Lid lid) const {
  const std::optional<Candidate> known = choose({.dlid = lid}, demand()).candidate;
  return known ? known->path.dgid : cache_.gid_at(lid);
}

void PathSources::list(GidPage& page) const {
  cache_.list(page);
  routes_.list(page);
}

CachedPath PathSources::judged(const Listed& listed) const {
  const Candidate& candidate = listed.candidate;
  const Judgement judgement = port_.trust().judge(candidate, demand());
  return {listed.constraints, candidate.path,
          candidate.origin,   env_.now() - candidate.as_of,
          judgement.reason,   judgement.action() == Action::ask,
          listed.used};
}

std::vector<CachedPath> PathSources::dump(Gid dgid) const {
  std::vector<Listed> listed = cache_.dump(dgid);
  if (const std::optional<Listed> route = routes_.dump(dgid)) {
    // Of the two plain paths, the one that would be served.
    const auto plain = std::ranges::find(listed, PathConstraints{}, &Listed::constraints);
    if (plain == listed.end()) {
      listed.push_back(*route);
    } else if (choose({.dgid = dgid}, demand()).source == &routes_) {
      *plain = *route;
    }
  }
  std::vector<CachedPath> paths;
  paths.reserve(listed.size());
  for (const Listed& each : listed) paths.push_back(judged(each));
  return paths;
}

}  // namespace acmd
