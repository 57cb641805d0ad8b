// One endpoint's sources of the SA's paths, and the choice among them.
#pragma once

#include <array>
#include <functional>
#include <vector>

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

class PathSources {
 public:
  // `on_news`: a prefetch has ended, well or badly.
  PathSources(Environment& env, Port& port, const std::function<void()>& on_news)
      : env_(env), port_(port), cache_(env, port), map_(env, port, on_news), routes_(env, port, on_news) {}

  // Follows the port's GID and LID, and the endpoint's P_Key.
  void follow_source(PKey pkey);

  // What a question demands that has not waited.
  Demand demand() const;
  // The path that needs least before it can be served. An older one counts only while it agrees with the
  // newest. `any_service`: the asker has left out QoS fields that it has.
  Choice choose(const PathQuery& query, const Demand& demand, bool any_service = false) const;

  const std::array<PathSource*, 3>& all() const { return all_; }
  PathCache& cache() { return cache_; }
  MapPaths& map() { return map_; }
  RouteTable& routes() { return routes_; }

  // Each of these returns how many paths went.
  size_t erase(Gid dgid) { return cache_.erase(dgid) + routes_.erase(dgid); }
  size_t clear();

  size_t size() const { return cache_.size() + routes_.size(); }
  // Zero where no known path leads to that LID.
  Gid gid_at(Lid lid) const;
  void list(GidPage& page) const;
  std::vector<CachedPath> dump(Gid dgid) const;
  CachedPath judged(const Listed& listed) const;

 private:
  Environment& env_;
  Port& port_;
  PKey pkey_;
  PathCache cache_;
  MapPaths map_;
  RouteTable routes_;
  std::array<PathSource*, 3> all_{&cache_, &map_, &routes_};
};

}  // namespace acmd
