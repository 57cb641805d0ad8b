// One endpoint's path requests at the SA. Those who ask alike at about the same time share one.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "base/shared_lookups.h"
#include "paths/path_request.h"
#include "paths/sources/path_cache.h"
#include "setup/question_quota.h"

namespace acmd {

// Which open requests may answer a question.
struct Sharing {
  TimePoint sent_since = TimePoint::min();  // The answer to an older one would be too old.
  bool other_services = true;               // While QoS is off.
};

// Who waits for a path.
struct PathWaiter {
  Requester requester;
  std::optional<TimePoint> send_by;
  Sharing sharing;
};

class PathQueries : private PathScope {
 public:
  // Gets every result, before the waiters do. `user` is the one whose question it was, if one still waits.
  using ResultHook = std::function<void(const PathQuery&, const PathResult&, std::optional<Requester> user)>;

  PathQueries(const PathScope& scope, const PathCache& cache, const QuestionQuota& quota,
              ResultHook on_result)
      : PathScope(scope), cache_(cache), quota_(quota), on_result_(std::move(on_result)) {}

  // Ends all requests, without calling their waiters.
  void start_over();
  // The QoS fields of the open request that this question would share.
  std::optional<QosFields> shared_with(const PathQuery& query, const Sharing& sharing) const;
  // Once nobody waits for it, a request is not sent. One that is at the SA goes on, for the next to ask.
  Ticket ask(const PathQuery& query, const PathWaiter& waiter, PathHandler done);
  // Asks in the background, unless the question is open already.
  void renew(const PathQuery& query);
  // Shares nothing, and only an answer that comes late goes to the hook.
  Ticket ask_alone(const PathQuery& query, SaRequest request, PathHandler done);

  // Passes an answer to this question, such as a late one, on to the hook.
  PathHandler to_hook(const PathQuery& query) const { return std::bind_front(late_, local_, query); }

  bool open(const PathQuery& query) const { return shareable(query, {}).has_value(); }
  bool at_sa(const PathQuery& query) const {
    const std::optional<uint64_t> id = shareable(query, {});
    return id && requests_.find(*id)->sent;
  }
  bool awaited(const PathQuery& query) const {
    const std::optional<uint64_t> id = shareable(query, {});
    return id && requests_.awaited(*id);
  }
  size_t size() const { return requests_.size(); }

 private:
  struct Request {
    PathQuery key;    // Its shared form when it began.
    PathQuery query;  // With the first asker's QoS fields, so that its answer is right whatever QoS does.
    std::optional<Requester> requester;  // None for a renewal.
    std::optional<TimePoint> send_by;    // The earliest of its waiters.
    std::optional<TimePoint> sent;
    Ticket ticket;
  };

  std::optional<uint64_t> shareable(const PathQuery& query, const Sharing& sharing) const;
  uint64_t start(const PathQuery& query);
  void send(uint64_t id, Request& request);
  void finish(uint64_t id, const PathResult& result);

  const PathCache& cache_;
  const QuestionQuota& quota_;
  ResultHook on_result_;
  uint64_t next_id_ = 0;
  SharedLookups<uint64_t, Request, PathResult> requests_{env_.scheduler,
                                                         [this](uint64_t id, const Request& deserted) {
                                                           if (deserted.requester && !deserted.sent)
                                                             finish(id, {});
                                                         }};
  absl::flat_hash_map<PathQuery, uint64_t> latest_;  // By query, and by key.
  Callback<const LocalEnd&, const PathQuery&, const PathResult&> late_;
  Ticket takes_late_ =
      late_.bind([this](const LocalEnd& from, const PathQuery& query, const PathResult& result) {
        if (from.gid == local_.gid && from.pkey == local_.pkey) on_result_(query, result, std::nullopt);
      });
};

}  // namespace acmd
