// What resolution counts. The names are those that metrics publish.
#pragma once

#include <cstdint>

#include "base/counters.h"
#include "status/traffic.h"
#include "trust/failure.h"

namespace acmd {

// The counters of the client protocol, in its order.
enum class ClientCounter : uint8_t {
  error,
  resolve,
  nodata,
  addr_query,
  addr_cache,
  route_query,
  route_cache
};
constexpr auto names(ClientCounter) {
  return std::to_array<std::string_view>(
      {"error", "resolve", "nodata", "addr_query", "addr_cache", "route_query", "route_cache"});
}

// Each question has one of these outcomes. A miss had to wait, and then succeeded.
enum class Outcome : uint8_t { hit, miss, stale, failure };
constexpr auto names(Outcome) { return std::to_array<std::string_view>({"hit", "miss", "stale", "failure"}); }

enum class Activity : uint8_t {
  peer_request,
  peer_reply,
  peer_message_heard,
  announcement,
  neighbour_lookup,
  table_fetch,
  table_failure,
  refresh,
  path_doubted,
  path_changed,
  path_removed,
  address_moved,
  eviction,
};
constexpr auto names(Activity) {
  return std::to_array<std::string_view>({"peer_request", "peer_reply", "peer_message_heard", "announcement",
                                          "neighbour_lookup", "table_fetch", "table_failure", "refresh",
                                          "path_doubted", "path_changed", "path_removed", "address_moved",
                                          "eviction"});
}

enum class ResolveDrop : uint8_t {
  peer_malformed,
  peer_unexpected_reply,
  peer_no_common_group,
  peer_claims_local_address,
  sa_wrong_path,
};
constexpr auto names(ResolveDrop) {
  return std::to_array<std::string_view>({"peer_malformed", "peer_unexpected_reply", "peer_no_common_group",
                                          "peer_claims_local_address", "sa_wrong_path"});
}

enum class ProbeResult : uint8_t { answered, silent };
constexpr auto names(ProbeResult) { return std::to_array<std::string_view>({"answered", "silent"}); }

// How a hit compared with the SA's answer.
enum class Audited : uint8_t { same, different };
constexpr auto names(Audited) { return std::to_array<std::string_view>({"same", "different"}); }

// Under observe_only, what the caches would have made of a question.
enum class Observed : uint8_t { same, different, miss };
constexpr auto names(Observed) { return std::to_array<std::string_view>({"same", "different", "miss"}); }

struct ResolveStats {
  Counters<ClientCounter> counters;  // For all endpoints, past and present.
  Counters<Outcome> outcomes;
  Counters<Failure> failures;
  Counters<Activity> activity;
  Counters<Audited> audits;
  Counters<Observed> observed;
  Counters<ResolveDrop> drops;
  LatencyHistogram wait;  // Of the questions that were not answered at once.
  Duration wait_saved{};  // Each cached path saves the SA's usual round trip, less its own wait.
  SlowQuestions slow;
  ServiceIdSpread service_ids;
};

}  // namespace acmd
