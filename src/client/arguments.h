// From the arguments of acmd.h's functions to requests.
#pragma once

#include "client/channel.h"
#include "client/membership.h"
#include "client/problem.h"

namespace acmd::client {

// The pointer may be null, whatever the count.
struct AddressList {
  const char* const* texts = nullptr;
  size_t count = 0;
};

Timeout timeout_of(int milliseconds);

// The request lacks its destination, so that a batch reads the rest once.
OrProblem<acm::ResolveRequest> resolve_pattern(const char* source, const acmd_path_query* query);
OrProblem<Channel::Question> resolve_question(acm::ResolveRequest pattern, const char* destination);
OrProblem<Channel::Question> multipath_question(AddressList sources, AddressList destinations,
                                                unsigned max_paths, const acmd_path_query* query);
OrProblem<Join> join_of(const acmd_group_query* query);

}  // namespace acmd::client
