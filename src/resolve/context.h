// What all parts of one host's resolver share.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <optional>
#include <vector>

#include "base/log.h"
#include "base/scheduler.h"
#include "config/options.h"
#include "resolve/conflicts.h"
#include "resolve/limits.h"
#include "resolve/links.h"
#include "resolve/question_quota.h"
#include "resolve/stats.h"

namespace acmd {

class Endpoint;

struct ResolveContext {
  TimePoint now() const { return scheduler.now(); }
  // Whether what was learnt at `learnt` has reached an age that an option sets.
  bool older_than(TimePoint learnt, const std::optional<Duration>& age) const {
    return age && now() - learnt >= *age;
  }

  Scheduler& scheduler;
  Log& log;
  Fabric& fabric;
  IpStack& ip_stack;
  ResolveOptions options;
  ResolveLimits limits;
  QuestionQuota quota{limits};
  ResolveStats stats;
  Conflicts conflicts{scheduler, log};
  absl::flat_hash_map<Address, absl::InlinedVector<Endpoint*, 1>> local_addresses;
  std::vector<Gid> local_gids;
  absl::flat_hash_map<Address, Gid> hosts_file;
};

}  // namespace acmd
