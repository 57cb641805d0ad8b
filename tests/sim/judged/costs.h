// Judges what a host has cost the SA, against its twin with no daemon.
//
// It takes no more of the SA's time, and makes OpenSM log no error that the twin does not, nor more often.
//
// The allowances, and why no daemon could do without them:
// - Chance. A reply that is lost, a request that is doubled and a message that is held back cost one request
//   more each, and one for each repeat that fits into the time. They may have spared the twin.
// - Overtaken. Requests that are under way at a new SM, a trap, an event of the port, a change of the fabric,
//   or the daemon's own end or hang are made again.
// - First sign of a slow SA. A request that takes over twice as long as the last looks lost, and is repeated:
//   sooner than by a caller with a long time-out, since the daemon is not told which kind it serves.
// - Given up. Where the daemon gives a silent SA up, the kernel starts anew, and the SA may serve both.
// - Left unseen. A renewal or an audit cannot know that its destination has left the partition, and logs that
//   once.
// - Answer for a time-out. A twin that gave up counts with all its tries, served or not: acmd went on for an
//   answer that the twin never got.
// - Upkeep. A start, a reload, a new SM or an event of the port costs kUpkeep requests for groups, traps and
//   features, and each 10 minutes one more. A name may cost one request and, once a minute, the table of
//   nodes. None of this may be spent on paths.
// - Unhinted. A question without its service ID may cost a request for the features: its answer is right only
//   with QoS off. A daemon could decline instead, but then a client that has only the socket would fail.
// - Random SL. Where the SA has changed an SL, kSlRepeats requests tell that from one that it picks at
//   random.
// - Table. kBurst questions may cost one table, and kSizeSearch requests to find out whether it pays.
// - Moved address. The twin is told whose address it is. The daemon may first ask for its last owner.
#pragma once

#include <optional>

#include "tests/sim/judged/history.h"
#include "tests/sim/judged/objection.h"

namespace acmd::sim {

// What entitles a host to requests that its twin does not make.
struct Account {
  static constexpr size_t kUpkeep = 6;
  static constexpr size_t kSlRepeats = 8;
  static constexpr size_t kBurst = 40;
  static constexpr size_t kSizeSearch = 12;

  size_t questions = 0;
  size_t names = 0;
  size_t events = 0;
  size_t unhinted = 0;
  size_t overtaken = 0;
  size_t repeats = 0;  // For an SA that has become slow.
  size_t tries_of_time_outs = 0;
  size_t moved_addresses = 0;
};

// For a moment at which no question of the host's twin is open.
std::optional<Objection> judge_cost(const History& history, size_t number, const Account& account,
                                    const Bill& host, const Bill& twin, Duration request_time);

}  // namespace acmd::sim
