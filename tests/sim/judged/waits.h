// Judges how long a question took, and how it ended, against its twin on a host with no daemon.
//
// It may take 300 ms longer than the twin, or than the SA's round trip where the twin gave up sooner. The
// kernel's question must not fail where the twin's is answered, nor for an SA that is only slow.
//
// The allowances, and why no daemon could do without them:
// - Lost message. Which try gets through is chance, and a lost request looks like a slow one. After this
//   host's last loss there is time for one repeat that finds the SA, and for one that follows its answer. A
//   repeat is due after 750 ms, or 3.5 times the round trip lately seen. A message that the wire holds back
//   counts from its arrival.
// - Overtaken. A new SM, a trap, a flush, an event of the port, a change of the path, or the daemon's own end
//   or hang voids what is under way. The twin takes the outdated answer; asking again costs a round trip.
// - Shared in vain. A question that shares a request cannot know its answer. Where that is "no path" or shows
//   a change, or QoS has been switched on, it needs a round trip of its own.
// - Start of an outage. For 10 s a silent SA may be a slow one, so the kernel's questions wait for it, and
//   fail later than the twin's. Those asked once that time is up, and the daemon has noticed, must not.
// - Window. With `sa_depth` set, a question waits for as long as the SA keeps answering those before it. So
//   do those of tools and libacmd, which do not exist with no daemon, and whose repeats back off.
// - Site's time-out. An SA that takes longer than `timeout` and `retries` allow is given up, and the kernel
//   then starts anew.
// - Address in doubt. The twin is told whose address it is, for nothing. Where that has ever changed, the
//   owner could not be heard, or the peers' group may not be joined, the search takes what `timeout` and
//   `retries` give. Otherwise the peers get 100 ms, where the options put them first.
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
  Duration round_trip_seen{};     // The longest that the host has known of while it waited.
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
  Duration round_trip_seen{};
  std::optional<TimePoint> owed_since;  // An answer of the SA.
};

// For a question that ends now.
std::optional<Objection> judge_wait(const History& history, const ResolveOptions& options, const Trial& trial,
                                    const Setbacks& setbacks);

}  // namespace acmd::sim
