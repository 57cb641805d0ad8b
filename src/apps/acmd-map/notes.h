// The files beside the map, in which the publisher tells `status` and `show` what no host needs to know.
#pragma once

#include <map>
#include <string>

#include "apps/acmd-map/folder.h"
#include "map/publisher/publisher.h"
#include "protocol/control.h"

namespace acmd::publisher {

inline constexpr std::string_view kMetricsFile = "metrics";
inline constexpr std::string_view kReportFile = "report.json";
inline constexpr std::string_view kNamesFile = "names.json";

std::string report_text(const Status& status, map::WallTime now);
// Empty where there is none, or where no publisher has renewed it.
Json read_report(const Folder& folder);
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
