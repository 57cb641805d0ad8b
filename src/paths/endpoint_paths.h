// From a GID or LID to a path, for one endpoint: it wires the sources, the requests and what is learnt
// together, and starts the work in the background. Its questions are those of a PathSource.
#pragma once

#include "paths/renewals.h"
#include "paths/sa_table.h"

namespace acmd {

class EndpointPaths : public PathScope {
 public:
  // It reads `local` for as long as it lives.
  EndpointPaths(Environment& env, Port& port, const LocalEnd& local, const QuestionQuota& quota,
                GroupPaths::GroupFinder joined);

  // Ends all that is under way, and forgets the failures. The waiters are not called.
  void abandon();

  // A client gets that path, without a request to the SA. Renews what is due.
  void on_served(const PathQuery& query, const Choice& choice, Requester requester);
  // The question is about to go to the SA. Starts whatever would answer many like it.
  void prefetch(const PathQuery& query, Reason reason);
  bool prefetch_pending(const PathQuery& query) const;

  // Returns how many paths went. Failures go too.
  size_t flush(Gid dgid);

  Waiters<> news;
  PathSources sources;
  PathQueries queries;
  Verifier verifier{*this, sources, queries};
  PathLearner learner{*this, sources.cache, verifier};
  SaTable table{*this, sources.cache, learner};

 private:
  void on_result(const PathQuery& query, const PathResult& result, std::optional<Requester> user);
  void renew_attributes(const PathQuery& query, const Choice& choice);
  void renew(const PathQuery& query);

  Renewals renewals_{env_.scheduler, [this](const PathQuery& query) { renew(query); }};
};

}  // namespace acmd
