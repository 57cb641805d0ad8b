// What a question has waited for so far, and what it needs next.
#pragma once

#include <memory>
#include <optional>

#include "resolve/endpoint_choice.h"

namespace acmd {

// A name or a source can move while a question waits, so each result counts only for the endpoint and the
// query that it came for.
struct Progress {
  struct OfAddress {
    const Endpoint* endpoint = nullptr;
    AddressResult result;
  };
  struct OfPath {
    const Endpoint* endpoint = nullptr;
    PathQuery query;
    TimePoint since;                   // When the question began to wait for it.
    std::optional<PathResult> result;  // Empty while the request is open.
    TimePoint came;                    // The result.
    bool of_other_service = false;     // That request, which it shares while QoS is off.
  };

  const AddressResult* address_for(const Endpoint* endpoint) const {
    return address && address->endpoint == endpoint ? &address->result : nullptr;
  }

  bool has_request() const { return path && !path->result; }
  const OfPath* path_for(const Endpoint* endpoint, const PathQuery& query) const {
    return path && path->endpoint == endpoint && path->query == query ? path.get() : nullptr;
  }

  std::optional<OfAddress> address;
  std::unique_ptr<OfPath> path;        // It is large, and those who wait for the map or a probe have none.
  unsigned results = 0;                // How often the SA has answered or failed to.
  bool answered = false;               // Whether it has said what there is.
  std::optional<TimePoint> failed_at;  // When it last left a request unanswered.
  bool lacked_features = false;        // A path has lacked nothing else.
  const Port* features_of = nullptr;   // Whose SA has been asked for its features.
  unsigned probes = 0;                 // That were answered.
  std::optional<Place> silent;         // Where a probe has gone unanswered.
  std::optional<TimePoint> path_since;
  Duration detour = kLongestDetour;  // From then until it is at the SA.
  std::optional<TimePoint> asked_sa;
  bool cost_a_request = false;    // Also before it last started again.
  Reason reason = Reason::fresh;  // For the last wait.
};

// A question waits for its address alone, or for any of the others at once.
struct Need {
  enum class Sa : uint8_t { no, shared, uncached };

  bool any() const { return address || probe || features || news || sa != Sa::no; }
  bool only_probe() const { return probe && !features && !news && sa == Sa::no; }

  Endpoint* endpoint = nullptr;  // Where to ask; with an answer, where to count it.
  PathQuery query;
  bool address = false;
  std::optional<Place> probe;
  uint8_t probe_sl = 0;
  bool features = false;
  bool news = false;  // Of a table, the map or the route file's check.
  Sa sa = Sa::no;
  Sharing sharing;
  std::optional<QosFields> joins;  // Those of the open request that it would share.
  // It may do without: try again after this long, or once the SA is found to be out.
  std::optional<Duration> at_most;
  bool until_outage = false;
};

}  // namespace acmd
