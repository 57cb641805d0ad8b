// The files beside the map, in which the publisher tells `status` and `show` what no host needs to know.
#pragma once

#include <map>
#include <string>

#include "apps/acmd-map/folder.h"
#include "map/publisher/publisher.h"
#include "map/serving/site.h"
#include "protocol/control.h"

namespace acmd::publisher {

inline constexpr std::string_view kReportFile = "report.json";
inline constexpr std::string_view kNamesFile = "names.json";

// How hosts get the map.
struct Serving {
  std::string resting;  // Why it publishes nothing at present.
  std::string problem;  // Why hosts cannot find the map.
  std::vector<std::string> urls;
  size_t hosts = 0;
};

std::string report_text(const Status& status, const Serving& serving, map::WallTime now);
// For what anybody may read, which must not tell one tenant of another. All partitions but the default one
// become one, with no P_Key: as old as the oldest, and with the least percentage of paths as its rows.
Status without_tenants(Status status);
std::string partition_label(PKey partition);
uint32_t percent_of_paths(uint32_t rows, uint32_t rows_wanted);
// It names no port and no switch.
std::string public_status_text(const Status& status, const Serving& serving, map::WallTime now);
// One entry of "partitions".
Json json_of_head(const map::Head& head, std::string_view state, map::WallTime now);
// Empty where there is none, or where no publisher has renewed it.
Json read_report(const Folder& folder);
void print_partition(const Json& partition);
void print_report(const Json& report);

std::string names_text(const std::map<Lid, Node>& nodes);

// The nodes' descriptions, by the GUIDs of their ports.
class HostNames {
 public:
  explicit HostNames(const Folder& folder);
  // Printable. Empty where it is not known.
  std::string_view of(Guid guid) const;

 private:
  std::map<Guid, std::string> names_;
};

}  // namespace acmd::publisher
