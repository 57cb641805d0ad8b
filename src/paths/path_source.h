// What the sources of paths have in common.
#pragma once

#include <optional>

#include "ib/mad.h"
#include "ib/path.h"
#include "trust/failure.h"
#include "trust/judge.h"
#include "trust/sources.h"

namespace acmd {

using PathFact = Fact<PathRecord, PathOrigin>;

// What asking has brought.
struct PathResult {
  bool ok() const { return failure == Failure::none; }

  Failure failure = Failure::none;
  SaStatus sa_status{};
  PathFact fact;  // A failure has only the time.
};

// Whether two paths lead to the same port by the same kind of way. Not every source knows the other fields.
inline bool same_attributes(const PathRecord& one, const PathRecord& other) {
  return one.dgid.guid == other.dgid.guid && one.dlid == other.dlid && one.sl == other.sl &&
         one.mtu.value == other.mtu.value && one.rate.value == other.rate.value;
}

// One endpoint's paths that somebody else has read from the SA. They are used in place, behind the cache.
// Questions have no SGID and no P_Key, and only those constraints that can change the SA's answer.
class PathSource {
 public:
  virtual ~PathSource() = default;

  // Fills in `fact` where it has the path that the SA would give. With Verdict::confirm the path is served
  // only if the SA is out. It does not count as a use.
  virtual std::optional<Verdict> peek(const PathQuery& query, PathFact& fact) const = 0;
  // The question is about to go to the SA. Returns whether it should rather wait for this source, which must
  // then announce news soon, good or bad.
  virtual bool promises(const PathQuery& query) = 0;
  // What the SA has said to a question, or that it has not.
  virtual void compare(const PathQuery& query, const PathResult& result) = 0;
};

}  // namespace acmd
