// The one place that decides whether a path of one port may be served, whichever source has it. An
// observation marks no path: it is dated and kept here, and paths are judged against it when they are read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>

#include "base/recent_failures.h"
#include "ib/port.h"
#include "trust/candidate.h"

namespace acmd {

// A destination, as a probe names it.
struct Place {
  bool operator==(const Place& other) const {
    return gid == other.gid && lid == other.lid && partition.same_partition(other.partition);
  }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Place& place) {
    return Hash::combine(std::move(hash), place.gid, place.lid, place.partition.full().value);
  }

  Gid gid;
  Lid lid;
  PKey partition;
};

// What can be observed. Each is dated by when its question was sent, or its event or message came.
namespace observed {

// The SA has shown a port. With no LID, it has said that there is no such port.
struct Presence {
  Place place;
  TimePoint at;
  // A peer's message has shown it instead. That may have been long on its way, so it only speaks against
  // other LIDs.
  bool hearsay = false;
};
struct Probe {
  Place place;
  TimePoint at;
  bool answered = false;
};
// Older paths may be wrong: those to one GID, or with none, all.
struct Change {
  Reason reason{};
  TimePoint at;
  std::optional<Gid> gid;
};
// The SA has reported a port that has come, which may be at any LID.
struct Arrival {
  TimePoint at;
};
// The SA has told whether it has QoS: for the first time, or otherwise than before. That moves no port.
struct Qos {
  TimePoint at;
  bool first = false;
};

struct SlChoice {
  bool random = false;
  TimePoint at;
};

}  // namespace observed

// The SA's word that there is no path to this GID or LID.
struct Denial {
  Gid gid;
  PKey partition;
  TimePoint as_of;
  TimePoint answered = TimePoint::min();  // For a question from before its request: when it came.
};

class PathTrust {
 public:
  // Of each of its tables. Past that, the older half goes.
  static constexpr size_t kLimit = 131'072;
  // Where so many destinations in a row were there and answered no probe, the next is not waited for.
  static constexpr unsigned kMuteFabric = 4;
  static constexpr Duration kSlChoiceLease = 10min;

  // It reads both for as long as it lives.
  PathTrust(const PortInfo& port, const Term& lease) : port_(port), lease_(lease) {}

  void note(const observed::Presence& seen);
  void note(const observed::Probe& probe);
  void note(const observed::Change& change);
  void note(const observed::Arrival& arrival) { arrival_.move_to(arrival.at); }
  void note(const observed::Qos& qos) { (qos.first ? qos_known_ : qos_changed_).move_to(qos.at); }
  void note(const observed::SlChoice& choice) { sl_choice_ = choice; }

  // `said` is empty for "no path".
  Difference compare(const PathRecord& held, const std::optional<PathRecord>& said, TimePoint at) const;

  Judgement judge(const Candidate& candidate, const Demand& demand) const;
  // Whether it still stands.
  bool judge(const Denial& denial) const;

  // The SA's answer to an older request for this destination might not be served.
  TimePoint last_change(Gid gid, PKey partition) const;
  // Whether a probe of it is worth waiting for.
  bool answers_probes(const Place& place) const;
  bool fabric_is_mute() const { return mute_in_a_row_ >= kMuteFabric; }
  // How often a destination that was there has answered no probe.
  uint64_t ignored_probes() const { return ignored_probes_; }
  // No lease from before this counts.
  Horizon horizon() const { return std::max(all_.horizon, qos_changed_); }

 private:
  struct Doubt {
    Horizon horizon;
    Reason reason{};
    Horizon refuted;  // What is older is wrong or flushed, and is not served even without an SA.
  };
  // The newest evidence of one GID in one partition.
  struct Evidence {
    void hear(TimePoint when) {
      if (lid && when > last_word()) heard_later = when - at;
    }
    TimePoint last_word() const { return at + std::chrono::round<Duration>(heard_later); }

    TimePoint at = TimePoint::min();
    Lid lid;  // The base LID, or zero where the port has gone.
    bool mute = false;
    bool hearsay = false;
    // When a peer's message last agreed with it. A host may hear all ports, so this is kept in the padding.
    std::chrono::duration<float> heard_later{};
  };

  Evidence& evidence_for(const Place& place);
  Evidence evidence_of(Gid gid, PKey partition) const;
  Doubt doubt_of(Gid gid) const;
  static Doubt unless_crossed(const Doubt& doubt, TimePoint answered);
  bool is_of_other_qos(const Candidate& candidate) const;
  void take_for_mute(Evidence& evidence);
  std::optional<Reason> reason_to_ask(const Candidate& candidate, const Demand& demand, const Doubt& doubt,
                                      const Evidence& evidence) const;

  const PortInfo& port_;
  const Term& lease_;
  Doubt all_;
  Horizon forgotten_;  // Covers the doubts that had to go.
  Horizon qos_known_;
  Horizon qos_changed_;
  Horizon arrival_;
  absl::flat_hash_map<Gid, Doubt> doubts_;
  absl::flat_hash_map<uint16_t, absl::flat_hash_map<Guid, Evidence>> evidence_;  // By partition.
  RecentFailures<Place, bool> unanswered_;  // Probes whose silence has no known cause yet.
  std::optional<observed::SlChoice> sl_choice_;
  unsigned mute_in_a_row_ = 0;
  uint64_t ignored_probes_ = 0;
};

}  // namespace acmd
