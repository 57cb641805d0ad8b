// What all parts of one endpoint's paths work with. Each part has a copy.
#pragma once

#include "paths/sources/path_key.h"
#include "port/port.h"

namespace acmd {

// Where an endpoint's paths start, as of when its port was last active.
struct LocalEnd {
  bool operator==(const LocalEnd&) const = default;

  Gid gid;
  Lid lid;
  uint8_t lmc = 0;
  PKey pkey;
};

class PathScope {
 public:
  PathScope(Environment& env, Port& port, const LocalEnd& local, Waiters<>& news)
      : env_(env), port_(port), local_(local), news_(news) {}

  Place place_of(const PathRecord& path) const { return {path.dgid, path.dlid, local_.pkey}; }
  // Whether "no path" to that question most likely means that the port is out of this partition's reach.
  bool speaks_of_port(const PathQuery& query) const {
    return query.dgid && !query.dlid && is_lenient(query.constraints) &&
           (!query.slid || query.slid == local_.lid);
  }
  // What a question demands that has not waited.
  Demand demand() const {
    return {local_.pkey, env_.now(), TimePoint::min(), port_.features().verdict(env_.options.route_refresh)};
  }

 protected:
  Environment& env_;
  Port& port_;
  const LocalEnd& local_;
  Waiters<>& news_;  // Questions that start again once a prefetch has begun or ended, well or badly.
};

}  // namespace acmd
