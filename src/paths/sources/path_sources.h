// One endpoint's sources of paths, and the choice among them.
#pragma once

#include <array>
#include <vector>

#include "paths/sources/group_paths.h"
#include "paths/sources/map_paths.h"
#include "paths/sources/path_cache.h"
#include "paths/sources/route_table.h"

namespace acmd {

struct Choice {
  // Empty where no source knows the path.
  std::optional<Candidate> candidate;
  Judgement judgement;
  PathSource* source = nullptr;
};

class PathSources : private PathScope {
 public:
  PathSources(const PathScope& scope, GroupPaths::GroupFinder joined)
      : PathScope(scope), groups(scope, std::move(joined)) {}

  // The local end has changed.
  void follow_source(const LocalEnd& before);

  // Of the SA's paths, the one that needs least before it can be served. An older one counts only while it
  // agrees with the newest. `any_service`: the asker has left out QoS fields that it has.
  Choice choose(const PathQuery& query, const Demand& demand, bool any_service = false) const;

  // Each of these returns how many paths went.
  size_t erase(Gid dgid) { return cache.erase(dgid) + routes.erase(dgid) + groups.erase(dgid); }
  size_t clear();

  size_t size() const { return cache.size() + routes.size() + groups.size(); }
  // Zero where no known path leads to that LID.
  Gid gid_at(Lid lid) const;
  // One page of them, in order.
  std::vector<Gid> destinations(Gid after) const;
  std::vector<CachedPath> dump(Gid dgid) const;

  PathCache cache{*this};
  MapPaths map{*this};
  RouteTable routes{*this};
  GroupPaths groups;
  // Those whose paths are the SA's.
  const std::array<PathSource*, 3> all{&cache, &map, &routes};
};

}  // namespace acmd
