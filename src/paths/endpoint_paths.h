// From a GID or LID to the SA's path, for one endpoint: it wires the sources, the requests and what is learnt
// together, and starts the work in the background. Its questions are those of a PathSource.
#pragma once

#include <functional>

#include "paths/path_learner.h"
#include "paths/renewals.h"
#include "paths/sa_table.h"

namespace acmd {

class EndpointPaths {
 public:
  EndpointPaths(Environment& env, Port& port, const QuestionQuota& quota);

  // Follows the port's GID and LID, and the endpoint's P_Key. It abandons what is under way.
  void follow_source(PKey pkey);
  // Ends all that is under way. The waiters are not called.
  void abandon();

  // A client gets that path, without a request to the SA. Renews what is due.
  void on_served(const PathQuery& query, const Choice& choice, Requester requester);
  // The question is about to go to the SA. Starts whatever would answer many like it.
  void prefetch(const PathQuery& query, Reason reason);
  bool prefetch_pending(const PathQuery& query) const;
  // Calls back once a prefetch has begun or ended.
  Ticket await_news(std::function<void()> done) { return news_.add(std::move(done)); }
  Ticket ask(const PathQuery& query, const PathWaiter& waiter, PathHandler done);

  // Each of these returns how many paths went. Failures go too.
  size_t flush();
  size_t flush(Gid dgid);

  PathSources& sources() { return sources_; }
  const PathSources& sources() const { return sources_; }
  PathQueries& queries() { return queries_; }
  const PathQueries& queries() const { return queries_; }
  PathLearner& learner() { return learner_; }
  Verifier& verifier() { return verifier_; }

 private:
  void on_result(const PathQuery& query, const PathResult& result, std::optional<Requester> user);
  void renew_attributes(const PathQuery& query, const Choice& choice);
  void renew(const PathQuery& query);

  Environment& env_;
  Port& port_;
  PKey pkey_;
  Waiters<> news_;
  PathSources sources_;
  PathQueries queries_;
  Verifier verifier_;
  PathLearner learner_;
  SaTable table_;
  Renewals renewals_;
};

}  // namespace acmd
