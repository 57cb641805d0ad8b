// Judges how long a question took, and how it ended, against its twin on a host with no daemon.
//
// It may take 300 ms longer than the twin, or than the SA's round trip where the twin gave up sooner. The
// kernel's question must not fail where the twin's is answered, nor for an SA that is only slow.
//
// The allowances, and why no daemon could do without them:
// - Lost message. Which try gets through is chance, and a lost request looks like a slow one. After this
// host's
//   last loss there is time for one repeat that finds the SA, and for one that follows its answer. A message
//   that the wire holds back counts from its arrival.
// - Overtaken. A new SM, an event of the port, a change of the path, or the daemon's own end or hang voids
// what
//   was under way. The twin takes the outdated answer; asking again costs a round trip.
// - Shared in vain. A question that joins an open request cannot know its answer. Where that is an older "no
//   path", or QoS has been switched on meanwhile, it needs a round trip of its own.
// - Site's depth. With `sa_depth` set, a question waits for as long as the SA keeps answering those before
// it.
// - Address in doubt. The twin is told whose address it is, for nothing. Where that has changed within the
// lease,
//   or the owner cannot be heard, the search takes what `timeout` and `retries` give.
#pragma once

#include <optional>

#include "tests/sim/cluster/sa_query.h"
#include "tests/sim/judged/history.h"
#include "tests/sim/judged/objection.h"

namespace acmd::sim {

inline constexpr Duration kLongerThanTwin = 300ms;

// One question, on both sides.
struct Trial {
  size_t number = 0;
  Question question;
  TimePoint asked;
  Gid destination;                // Whose address or LID it was then, if anybody's.
  bool found_request = false;     // The daemon was already asking the SA for that destination.
  std::optional<SaQuery> twin;    // None where no path is wanted.
  std::optional<SaQuery> kernel;  // Where the kernel asks.
  Ticket ticket;                  // While the daemon has the question.
  bool open = true;
};

// What has befallen the host that asked.
struct Setbacks {
  const Bill& bill;
  TimePoint last_event;
  TimePoint last_sa_answer;
};

// For a question that ends now.
std::optional<Objection> judge_wait(const History& history, const ResolveOptions& options, const Trial& trial,
                                    const Setbacks& setbacks);

}  // namespace acmd::sim
