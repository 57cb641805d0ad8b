#include "paths/path_queries.h"

#include <utility>

namespace acmd {

void PathQueries::start_over() {
  requests_.clear();
  latest_.clear();
}

std::optional<uint64_t> PathQueries::shareable(const PathQuery& query, const Sharing& sharing) const {
  for (const PathQuery& key : {query, cache_.shared_form(query)}) {
    const auto found = latest_.find(key);
    if (found == latest_.end()) continue;
    const Request& request = *requests_.find(found->second);
    const bool alike =
        request.query == query || (sharing.other_services && port_.features().last_without_qos());
    if (alike && request.sent.value_or(sharing.sent_since) >= sharing.sent_since) return found->second;
  }
  return std::nullopt;
}

std::optional<QosFields> PathQueries::shared_with(const PathQuery& query, const Sharing& sharing) const {
  const std::optional<uint64_t> id = shareable(query, sharing);
  return id ? std::optional{QosFields::of(requests_.find(*id)->query.constraints)} : std::nullopt;
}

uint64_t PathQueries::start(const PathQuery& query) {
  const uint64_t id = next_id_++;
  latest_[requests_.start(id, Request{cache_.shared_form(query), query}).key] = id;
  return latest_[query] = id;
}

Ticket PathQueries::ask(const PathQuery& query, const PathWaiter& waiter, PathHandler done) {
  const std::optional<uint64_t> shared = shareable(query, waiter.sharing);
  const uint64_t id = shared ? *shared : start(query);
  Request& request = *requests_.find(id);
  const bool sooner = waiter.send_by && (!request.send_by || *waiter.send_by < *request.send_by);
  if (sooner) request.send_by = waiter.send_by;
  // It may be queued behind all renewals, or behind a flood of the first asker's.
  if (!request.requester || quota_.much_less_busy(waiter.requester, *request.requester)) {
    request.requester = waiter.requester;
    if (!request.sent) send(id, request);
  }
  if (sooner && shared) port_.sa().hasten(&request, *waiter.send_by);
  return requests_.await(id, std::move(done));
}

void PathQueries::renew(const PathQuery& query) {
  if (open(query)) return;
  const uint64_t id = start(query);
  send(id, *requests_.find(id));
}

void PathQueries::send(uint64_t id, Request& request) {
  request.ticket = ask_alone(request.query,
                             {.requester = request.requester.value_or(Requester::daemon()),
                              .background = !request.requester,
                              .send_by = request.send_by,
                              .owner = &request,
                              .on_sent = [this, &request] { request.sent = env_.now(); }},
                             [this, id, &request](const PathResult& result) {
                               on_result_(request.query, result, request.requester);
                               finish(id, result);
                             });
}

Ticket PathQueries::ask_alone(const PathQuery& query, SaRequest request, PathHandler done) {
  PathQuery whole = query;
  whole.sgid = port_.info().gid;
  whole.pkey = local_.pkey;
  return ask_sa(port_, whole, std::move(request), std::move(done), to_hook(query));
}

void PathQueries::finish(uint64_t id, const PathResult& result) {
  const Request& request = *requests_.find(id);
  for (const PathQuery& key : {request.query, request.key}) {
    if (const auto latest = latest_.find(key); latest != latest_.end() && latest->second == id)
      latest_.erase(latest);
  }
  requests_.finish(id, result);
}

}  // namespace acmd
