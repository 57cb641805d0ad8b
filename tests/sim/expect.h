// What the scenarios share.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <vector>

#include "tests/sim/cluster/cluster.h"

namespace acmd {

inline void PrintTo(Failure failure, std::ostream* out) { *out << name_of(failure); }
inline void PrintTo(PathOrigin origin, std::ostream* out) { *out << name_of(origin); }
inline void PrintTo(AddressOrigin origin, std::ostream* out) { *out << name_of(origin); }

}  // namespace acmd

namespace acmd::sim {

// Whether the answer is that path, field by field, or a failure where there is none.
testing::AssertionResult gives(const Answer& answer, const std::optional<PathRecord>& path);

// Whether one host, asked for another by name, gives what the SA would say now.
testing::AssertionResult resolves(Cluster& cluster, size_t from, size_t target);

inline Question with(Question question, const PathConstraints& constraints) {
  question.constraints = constraints;
  return question;
}

inline Question from(Requester requester, Question question) {
  question.requester = requester;
  return question;
}

template <class Unit>
Selected<Unit> wish(std::string_view text) {
  return Selected<Unit>::parse(text).value();
}

// Puts questions for the GIDs of hosts `first` to `last` at once.
std::vector<Asked> ask_for_gids(Cluster& cluster, size_t asker, size_t first, size_t last);

// Hands a host a peer message, as if `sender` had sent it to the host's queue pair.
void hear(Host& host, Bytes message, const PeerSender& sender);
// A request, as a peer in the default group would send it.
PeerMessage peer_request(std::string_view source, std::string_view destination);

// What this program has taken from operator new.
size_t allocations();
size_t bytes_in_use();

}  // namespace acmd::sim
