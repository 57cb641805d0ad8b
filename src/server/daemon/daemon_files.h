// What the daemon reads at its start and at each reload. Reading may block.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "config/configuration.h"
#include "server/librdmacm/librdmacm_way.h"

namespace acmd {

struct DaemonFiles {
  static DaemonFiles read(const ConfigPaths& paths);

  // The errors that keep the option and address files from being used, one on each line. Else empty.
  std::string errors;
  Configuration configuration;
  std::optional<std::vector<HostEntry>> hosts;  // Nothing where the hosts file is unusable.
  TimePoint hosts_written;
  HostIps host_ips;
  Diagnostics diagnostics;  // Of all three files.
};

void log_diagnostics(Log& log, const Diagnostics& diagnostics);

}  // namespace acmd
