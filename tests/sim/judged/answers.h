// Judges what an answer says.
//
// - The destination was at that LID, in that partition, at some moment since a second before the question.
//   For IPoIB, which keeps a LID for good, that moment comes after the question.
// - The SL, MTU and rate, and whose address it is, were true at some moment within the lease: 10 s for the
//   map.
// - Nothing is from before an event that bears on it and that the host could see, nor older than what the SA
//   has since told the host about it.
// - A failure has a cause. "No path" was true at some moment since 250 ms before the question.
//
// The allowances, and why no daemon could do without them:
// - Undated message. What a peer says counts as of when the daemon reads it, since it carries no date. That
//   does not go for IPoIB's questions, which can wait for a probe.
// - Last word. While the SA is out or slow, and has left this host without an answer, an answer that is
//   marked stale may have the SL, MTU, rate and address that the host heard last. The twin gets nothing then.
// - Unseen QoS. That QoS is off is a fact with a lease like any other, and no event tells of its coming.
//   Until then, one service's path stands for all.
// - Site's word. A file holds until the host sees newer evidence, and a group's terms stand in for the SA's
//   under `route_prot acm`: the site has asked for that. A route file needs the SA to have agreed with one of
//   its paths within the lease. Neither excuses a LID.
// - Remembered failure. One that is not conclusive may be 2 s old, or a client in a loop would flood the
//   fabric. The kernel and librdmacm go on to ask the SA themselves.
// - Site's time-out. A question may fail once `timeout` and `retries` are used up, or the daemon has hung.
// Under
//   `retries 0` the one multicast may meet a new SM, which knows no group yet.
#pragma once

#include <optional>

#include "tests/sim/judged/objection.h"
#include "tests/sim/judged/witness.h"

namespace acmd::sim {

// For an answer that is given now. What a fair one shows that the host knows is added to its evidence.
std::optional<Objection> judge_answer(const History& history, Witness& witness, const ResolveOptions& options,
                                      const Question& question, TimePoint asked, const Answer& answer);

// How long the options let a request wait for its reply, over all its tries.
Duration patience(const History& history, const ResolveOptions& options);

}  // namespace acmd::sim
