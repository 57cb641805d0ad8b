// Path questions as requests to the SA, and its replies as results.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "paths/sources/path_key.h"
#include "port/port.h"
#include "trust/failure.h"

namespace acmd {

// What asking has brought.
struct PathResult {
  bool ok() const { return failure == Failure::none; }
  // Whether the SA has said what there is.
  bool conclusive() const {
    return ok() || failure == Failure::no_path || failure == Failure::constraints_unmet;
  }
  std::optional<PathRecord> path() const { return ok() ? std::optional{said.path} : std::nullopt; }

  Failure failure = Failure::none;
  SaStatus sa_status{};
  Candidate said;  // A failure has only the time.
  QosFields given_for;
};

using PathHandler = std::function<void(const PathResult&)>;

// `request` says who asks, and how urgently.
SaRequest path_request(SaMethod method, const PathQuery& query, SaRequest request);

// Failure::none where the SA answered with success.
Failure failure_of(const SaReply& reply);
// Empty where the table was refused or cut off, or has more than `limit` records.
std::optional<std::vector<PathRecord>> path_table(const SaReply& reply, size_t limit);

// Asks the SA for one path, and again where the answer breaks a bound of the question. A path with other ends
// than were asked for is a refusal with status zero. `done` is never called from within, and may drop the
// ticket. `late` gets a path that comes once the ticket is gone or the time is up.
Ticket ask_sa(Port& port, const PathQuery& query, SaRequest request, PathHandler done, PathHandler late);

}  // namespace acmd
