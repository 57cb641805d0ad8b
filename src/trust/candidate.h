// A path that some source has, and what is decided about it.
#pragma once

#include <cstdint>

#include "base/requester.h"
#include "ib/path.h"
#include "trust/judge.h"
#include "trust/sources.h"

namespace acmd {

// A path says two things. That its destination is at that LID is trusted for this long. Its SL, MTU, rate and
// lifetime, which we call its attributes, are trusted for a lease.
inline constexpr Duration kPresenceLease = 1s;

// Whatever is tried first, be it the map, a table, a probe or a place in the queue, a question is at the SA
// this long after it needed a path. The promise is 250 ms, and a busy host may wake us late.
inline constexpr Duration kLongestDetour = 240ms;

// When a client last had a path, and who that was.
struct Use {
  explicit operator bool() const { return last != TimePoint{}; }
  void note(Requester requester, TimePoint now) {
    *this = {now, !*this || owner == requester ? requester : Requester::daemon()};
  }

  TimePoint last;
  Requester owner;  // The daemon, once more than one requester has had it.
};

struct Candidate {
  PathRecord path;
  PathOrigin origin = PathOrigin::none;
  TimePoint as_of;  // When it was true.
  // When its lease began. That is later where the SA has since agreed with another path of the same source.
  TimePoint vouched = as_of;
  // The source's own limits, which count where they come before the lease's.
  TimePoint renew_from = TimePoint::max();
  TimePoint expires = TimePoint::max();
  // When the source last showed the destination at that LID. The SA's own answers are noted as evidence
  // instead.
  TimePoint shown = TimePoint::min();
  // It was not given for this service ID and QoS class, and so is right only while the SA has QoS off.
  bool assumes_no_qos = false;
  Use* use = nullptr;  // In a source that keeps track of that, for as long as the source does not change.
};

// What one question asks of the evidence.
struct Demand {
  PKey partition;
  // The moment at which it must be fresh. For the SA's answer that a question has waited for, that is when
  // the wait began: with no daemon the answer would be no younger.
  TimePoint at;
  TimePoint present_since = TimePoint::min();  // Older evidence of the destination does not count.
  Verdict no_qos = Verdict::confirm;           // On the fact that the SA has QoS off.
  TimePoint answered = TimePoint::min();       // When the answer came that the question has waited for.
  bool sa_unavailable = false;                 // It is out, or too slow.
};

// JSON publishes these names.
enum class Reason : uint8_t {
  // To serve it.
  fresh,
  sa_unavailable,
  // To probe its destination.
  not_seen,
  // To ask the SA.
  unknown,
  uncached,
  probe_unanswered,
  lease_ended,
  unchecked,
  qos_unconfirmed,
  moved,
  gone,
  contradicted,
  trap,
  flushed,
  new_sm,
  port_changed,
  qos_changed,
  forgotten,
};
constexpr auto names(Reason) {
  return std::to_array<std::string_view>({"fresh", "sa_unavailable", "not_seen", "unknown", "uncached",
                                          "probe_unanswered", "lease_ended", "unchecked", "qos_unconfirmed",
                                          "moved", "gone", "contradicted", "trap", "flushed", "new_sm",
                                          "port_changed", "qos_changed", "forgotten"});
}

// News of one destination, which says that its older paths are likely to be wrong.
constexpr bool is_hint(Reason reason) {
  return reason == Reason::contradicted || reason == Reason::moved || reason == Reason::trap;
}

// From the best to the worst.
enum class Action : uint8_t { serve, probe, ask };

struct Judgement {
  Action action() const {
    if (reason == Reason::not_seen) return Action::probe;
    return reason < Reason::not_seen ? Action::serve : Action::ask;
  }

  Reason reason = Reason::unknown;
  // Of a path that is served: what to renew in the background, so that a busy client never waits.
  bool renew_attributes = false;
  bool renew_presence = false;
  bool renew_qos = false;
};

// How the SA's answer differs from a path that was held.
enum class Difference : uint8_t {
  none,
  sl,  // In the SL alone, and it is not known whether this SA picks SLs at random.
  attributes,
  moved,  // Another LID for the GID, or another GID for the LID.
  gone,
};

}  // namespace acmd
