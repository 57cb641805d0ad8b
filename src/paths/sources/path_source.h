// What the sources of paths have in common. A source only looks up and dates: PathTrust says what may be
// served.
#pragma once

#include <optional>

#include "paths/sources/path_scope.h"

namespace acmd {

// Whether all of a source's paths have that reason, and one answer of the SA or one fetch can lift it.
constexpr bool concerns_whole_source(Reason reason) {
  return reason == Reason::unchecked || reason == Reason::lease_ended || reason == Reason::new_sm ||
         reason == Reason::port_changed || reason == Reason::flushed;
}

// Whether the source's other paths are in doubt too. A port that has gone says nothing about the others.
constexpr bool refutes_source(Difference difference) {
  return difference == Difference::attributes || difference == Difference::moved;
}

// Questions have no SGID and no P_Key, which are the endpoint's, and have been through drop_neutral().
class PathSource : protected PathScope {
 public:
  explicit PathSource(const PathScope& scope) : PathScope(scope) {}
  virtual ~PathSource() = default;

  // The path that the SA would give, as far as this source knows.
  virtual std::optional<Candidate> find(const PathQuery& query) const = 0;
  // A client gets what find() has just given.
  virtual void on_served(const Candidate& served, Requester requester) {
    served.use->note(requester, env_.now());
  }
  // The question is about to go to the SA for that reason, or with Reason::fresh, to be renewed.
  virtual void prefetch(const PathQuery& /*query*/, Reason /*reason*/) {}
  // Whether it should rather wait for this source, which announces its news.
  virtual bool prefetch_pending(const PathQuery& /*query*/) const { return false; }
  // Whether its paths came as one, so that each speaks for the others. Only then is on_compared() called.
  virtual bool is_bulk() const { return true; }
  // An answer of the SA from `as_of` has been held against what find() gave.
  virtual void on_compared(const Candidate& /*held*/, TimePoint /*as_of*/, Difference /*difference*/) {}
};

}  // namespace acmd
