#include "paths/path_request.h"

#include <memory>
#include <utility>

#include "paths/path_key.h"

namespace acmd {
namespace {

// Clients send our answers back as questions, so they must say "exactly", whatever the SA wrote.
PathRecord load_answer(Bytes bytes) {
  PathRecord path = PathRecord::load(bytes);
  path.mtu.selector = path.rate.selector = path.lifetime.selector = Selector::exactly;
  return path;
}

PathResult path_result(const SaReply& reply, const PathQuery& query) {
  PathResult result{.failure = failure_of(reply), .fact = {.as_of = reply.sent}};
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
    result.fact = {path, PathOrigin::sa_query, reply.sent};
  } else {
    result.failure = Failure::sa_refused;
  }
  return result;
}

class SaQuery {
 public:
  SaQuery(Port& port, const PathQuery& query, Requester requester, bool background,
          std::function<void(const PathResult&)> done)
      : port_(port),
        query_(query),
        wanted_(query.constraints),
        requester_(requester),
        background_(background),
        done_(std::move(done)) {
    send();
  }

 private:
  // OpenSM's order of rates is never further than this from the true one.
  static constexpr unsigned kMostLowerings = 3;
  static constexpr unsigned kMostRepeats = 3;

  void send() {
    SaRequest request = path_request(SaMethod::get, query_, requester_);
    request.background = background_;
    request_ = port_.sa().send(std::move(request), [this](const SaReply& reply) { on_reply(reply); });
  }

  bool overtaken(const PathResult& result) const {
    const PathFact& fact = result.fact;
    if (result.failure == Failure::no_path) return horizon_of_absence(port_, query_).hides(fact.as_of);
    const Lid base = fact.value.dlid.base(port_.info().lmc);
    return result.ok() && port_.horizons().of_path(fact.value.dgid, base, fact.as_of).hides(fact.as_of);
  }

  void on_reply(const SaReply& reply) {
    PathResult result = path_result(reply, query_);
    if (overtaken(result)) {
      // Events that keep coming, and change nothing in the SA's answer, must not deny the path.
      const bool insists = same_attributes(std::exchange(overtaken_, result.fact.value), result.fact.value);
      if (repeats_++ < kMostRepeats) return send();
      if (result.ok() && !insists) result.failure = Failure::sa_refused;
    }
    if (result.failure == Failure::sa_silent) port_.outage().on_silence();

    if (const PathRecord& path = result.fact.value; result.ok() && breaks_bound(path, wanted_)) {
      // OpenSM takes 60 Gb/s to be below 50. Asked for less than what it gave, it goes on down.
      const bool too_fast = wanted_.rate && wanted_.rate->selector == Selector::less_than &&
                            !wanted_.rate->accepts(path.rate.value);
      if (too_fast && lowerings_++ < kMostLowerings) {
        query_.constraints.rate = {Selector::less_than, path.rate.value};
        return send();
      }
      result.failure = Failure::constraints_unmet;
    }
    std::exchange(done_, {})(result);
  }

  Port& port_;
  PathQuery query_;
  PathConstraints wanted_;
  Requester requester_;
  bool background_;
  unsigned repeats_ = 0;
  PathRecord overtaken_;
  unsigned lowerings_ = 0;
  std::function<void(const PathResult&)> done_;
  Ticket request_;
};

}  // namespace

SaRequest path_request(SaMethod method, const PathQuery& query, Requester requester) {
  SaRequest request{.method = method,
                    .attribute = SaAttribute::path_record,
                    .mask = query.mask(),
                    .record = std::vector<uint8_t>(PathRecord::kSize),
                    .requester = requester};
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

Ticket ask_sa(Port& port, const PathQuery& query, Requester requester, bool background,
              std::function<void(const PathResult&)> done) {
  return Ticket{std::make_shared<SaQuery>(port, query, requester, background, std::move(done))};
}

Horizon horizon_of_absence(Port& port, const PathQuery& query) {
  const Horizon horizon = port.horizons().of_absence(query.dgid, query.dlid.base(port.info().lmc));
  return std::max(horizon, port.last_arrival());
}

}  // namespace acmd
