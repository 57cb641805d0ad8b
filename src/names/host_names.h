#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <vector>

#include "interfaces/ip_stack.h"
#include "names/hosts_file.h"
#include "names/node_directory.h"
#include "names/turns.h"
#include "peers/conflicts.h"
#include "port/port.h"
#include "setup/question_quota.h"

namespace acmd {

// What a host's endpoints share in finding addresses.
struct HostNames {
  // Each probe takes a place in the kernel's table, which has 1,024 by default.
  static constexpr size_t kProbesAtOnce = 256;
  static constexpr size_t kProbesAtOncePerRequester = 64;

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
  Horizons<Address> given_up;  // When an address last left one of our endpoints: nothing older counts.
  HostsFile hosts_file;
  Turns probes{env.scheduler, kProbesAtOnce, kProbesAtOncePerRequester};
  absl::node_hash_map<const Port*, NodeDirectory> directories;
};

}  // namespace acmd
