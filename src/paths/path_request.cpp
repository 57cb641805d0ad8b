#include "paths/path_request.h"

#include <memory>
#include <utility>

namespace acmd {
namespace {

// Clients send our answers back as questions, so they must say "exactly", whatever the SA wrote.
PathRecord load_answer(Bytes bytes) {
  PathRecord path = PathRecord::load(bytes);
  path.mtu.selector = path.rate.selector = path.lifetime.selector = Selector::exactly;
  return path;
}

PathResult path_result(const SaReply& reply, const PathQuery& query) {
  PathResult result{.failure = failure_of(reply),
                    .said = {.as_of = reply.sent},
                    .given_for = QosFields::of(query.constraints)};
  if (!reply.message) return result;
  result.sa_status = reply.message->header.status;
  if (!result.ok()) return result;
  const PathRecord path = load_answer(reply.message->payload);
  // The SA may put the subnet's prefix in place of the link-local one.
  const bool as_asked = path.dgid && path.dlid && path.sgid.guid == query.sgid.guid &&
                        (!query.dgid || path.dgid.guid == query.dgid.guid) &&
                        (!query.dlid || path.dlid == query.dlid);
  const bool for_group = query.dgid.is_multicast() || (query.dlid && !query.dlid.is_unicast());
  if (as_asked && (path.dlid.is_unicast() || for_group)) {
    result.said = {path, PathOrigin::sa_query, reply.sent};
  } else {
    result.failure = Failure::sa_refused;
  }
  return result;
}

class SaQuery {
 public:
  SaQuery(Port& port, const PathQuery& query, SaRequest request, PathHandler done, PathHandler late)
      : port_(port),
        query_(query),
        wanted_(query.constraints),
        request_(std::move(request)),
        done_(std::move(done)) {
    if (late) {
      request_.on_late = [query, late = std::move(late)](const SaReply& reply) {
        const PathResult result = path_result(reply, query);
        if (!result.ok() || !breaks_bound(result.said.path, query.constraints)) late(result);
      };
    }
    send();
  }

 private:
  // OpenSM's order of rates is never further than this from the true one.
  static constexpr unsigned kMostLowerings = 3;

  void send() {
    ticket_ = port_.sa().send(path_request(SaMethod::get, query_, request_),
                              [this](const SaReply& reply) { on_reply(reply); });
  }

  void on_reply(const SaReply& reply) {
    PathResult result = path_result(reply, query_);
    if (result.failure == Failure::sa_silent) port_.outage().on_silence();

    if (const PathRecord& path = result.said.path; result.ok() && breaks_bound(path, wanted_)) {
      // OpenSM takes 60 Gb/s to be below 50. Asked for less than what it gave, it goes on down.
      const bool too_fast = wanted_.rate && wanted_.rate->selector == Selector::less_than &&
                            !wanted_.rate->accepts(path.rate.value);
      if (too_fast && lowerings_++ < kMostLowerings) {
        query_.constraints.rate = {Selector::less_than, path.rate.value};
        // "No path" to the lowered question would pass for the first one's answer.
        request_.on_late = nullptr;
        return send();
      }
      result.failure = Failure::constraints_unmet;
    }
    std::exchange(done_, {})(result);
  }

  Port& port_;
  PathQuery query_;
  PathConstraints wanted_;
  SaRequest request_;
  unsigned lowerings_ = 0;
  PathHandler done_;
  Ticket ticket_;
};

}  // namespace

SaRequest path_request(SaMethod method, const PathQuery& query, SaRequest request) {
  request.method = method;
  request.attribute = SaAttribute::path_record;
  request.mask = query.mask();
  request.record.resize(PathRecord::kSize);
  query.record().store(request.record);
  return request;
}

Failure failure_of(const SaReply& reply) {
  if (!reply.message) return Failure::sa_silent;
  switch (reply.message->header.status) {
    case SaStatus::ok: return Failure::none;
    case SaStatus::no_records:
    case SaStatus::invalid_gid: return Failure::no_path;
    default: return Failure::sa_refused;
  }
}

std::optional<std::vector<PathRecord>> path_table(const SaReply& reply, size_t limit) {
  if (!reply.message || !reply.ok()) return std::nullopt;
  const std::optional<size_t> size = reply.message->table_size(PathRecord::kSize);
  if (!size || *size > limit) return std::nullopt;
  std::vector<PathRecord> paths;
  paths.reserve(*size);
  for (size_t i = 0; i < *size; ++i) paths.push_back(load_answer(reply.message->table_record(i)));
  return paths;
}

Ticket ask_sa(Port& port, const PathQuery& query, SaRequest request, PathHandler done, PathHandler late) {
  return Ticket{std::make_shared<SaQuery>(port, query, std::move(request), std::move(done), std::move(late))};
}

}  // namespace acmd
