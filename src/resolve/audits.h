// Holds what the caches would answer against the SA: a paced sample of the hits, and under observe_only every
// question.
#pragma once

#include "resolve/need.h"

namespace acmd {

class Audits {
 public:
  // After its hit, so that hosts whose job has just started do not all ask at that moment.
  static constexpr Duration kLeastDelay = 5s;
  static constexpr Duration kLongestDelay = 30s;

  Audits(Environment& env, const Endpoints& endpoints);

  // A program has had a hit.
  void on_hit(const Need& need, const Answer& answer);
  // Asks the SA with all the question's fields, past the caches, which learn from it. Under observe_only it
  // counts what they would have answered.
  Ticket ask_uncached(Endpoint& endpoint, const PathQuery& whole, const Question& question,
                      std::optional<TimePoint> send_by, PathHandler done);
  void on_disruption(const Port& port);

 private:
  void ask();
  void observe(Endpoint& endpoint, const PathQuery& query, const PathResult& result, bool counts);
  // Calls back with whether `ours` was wrong, unless only its destination has moved or gone, which a probe
  // shows.
  void judge(Endpoint& endpoint, const PathQuery& query, const Candidate& ours, const PathResult& result,
             std::string_view what, std::function<void(std::optional<bool> wrong)> done);

  Environment& env_;
  const Endpoints& endpoints_;
  TimePoint not_before_;
  EndpointId endpoint_;
  PathQuery query_;
  Timer timer_;
  Ticket request_;
};

}  // namespace acmd
