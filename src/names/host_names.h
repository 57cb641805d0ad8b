#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <vector>

#include "base/fair_limiter.h"
#include "interfaces/ip_stack.h"
#include "names/node_directory.h"
#include "peers/conflicts.h"
#include "port/port.h"
#include "setup/question_quota.h"

namespace acmd {

// What a host's endpoints share in finding addresses.
struct HostNames {
  HostNames(Environment& environment, IpStack& stack, const QuestionQuota& questions)
      : env(environment), ip_stack(stack), quota(questions), conflicts(env.scheduler, env.log) {}

  NodeDirectory& directory(Port& port) {
    return directories.try_emplace(&port, env, port.sa()).first->second;
  }

  Environment& env;
  IpStack& ip_stack;
  const QuestionQuota& quota;
  TimePoint started = env.now();
  Conflicts conflicts;
  absl::flat_hash_set<Address> own_addresses;
  std::vector<Gid> own_gids;
  Horizons<Address> given_up;  // When an address last left this host. Older evidence for it is void.
  HostsFile hosts_file;
  // Each takes a place in the kernel's table, which has 1,024 by default (gc_thresh3).
  FairLimiter solicitations{env.scheduler, {.total = 256, .per_requester = 64}};
  absl::node_hash_map<const Port*, NodeDirectory> directories;
};

}  // namespace acmd
