// The commands of acmd-map. Each returns whether all is well, or why it could not do its work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/options.h"
#include "map/format/version.h"
#include "map/publisher/publisher.h"

namespace acmd::publisher {

// How to reach the SA.
struct Access {
  std::string port;  // DEVICE or DEVICE/NUMBER. Empty for one with an SM, or the first that is active.
  std::string key_file;
};

struct PublishOptions {
  Access access;
  Settings settings;
  std::string policy_file;
  bool follows_sm = true;                              // Whether it stands by beside a standby SM.
  std::optional<ListenAddress> listen{std::in_place};  // Empty where it only writes the folder.
  std::vector<std::string> caches;
  bool verbose = false;
};

struct ShowOptions {
  bool paths = false;
  bool json = false;
  std::optional<PKey> partition;
  // A GID or a LID.
  std::optional<std::pair<Gid, Lid>> from;
  std::optional<std::pair<Gid, Lid>> to;
  QosFields fields;
};

Result<bool> publish(const std::string& folder, const PublishOptions& options);
Result<bool> status(const std::string& location, bool json);
Result<bool> show(const std::string& folder, const ShowOptions& options);
Result<bool> check(const std::string& folder, const Access& access, unsigned samples);
Result<bool> withdraw(const std::string& folder, bool undo);

}  // namespace acmd::publisher
