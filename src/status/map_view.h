// What one endpoint has of the fabric map.
#pragma once

#include <optional>
#include <string>

#include "status/views.h"

namespace acmd {

enum class MapState : uint8_t {
  untried,   // No question has needed it yet.
  fresh,     // It answers.
  lapsed,    // The next question will fetch a head.
  unusable,  // The last try, within the hour, failed, or the SA has contradicted it.
};
constexpr auto names(MapState) {
  return std::to_array<std::string_view>({"untried", "fresh", "lapsed", "unusable"});
}

enum class MapCount : uint8_t { answer, head, version, failure, late, check, mismatch };
constexpr auto names(MapCount) {
  return std::to_array<std::string_view>(
      {"answer", "head", "version", "failure", "late", "check", "mismatch"});
}

struct MapView {
  EndpointId endpoint;
  MapState state{};
  bool has_source = false;  // The option names a map, or a publisher has answered.
  bool fetching = false;
  std::string error;
  std::string not_offered;  // Why the publisher gives this endpoint no map. That is no fault.
  // Of the version that it holds, if any.
  std::string location;
  std::string version;
  std::optional<Duration> age;  // Since the publisher found it true.
  size_t bytes = 0;
  bool whole = false;
  Counters<MapCount> counts;
};

}  // namespace acmd
