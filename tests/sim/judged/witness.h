// What one daemon has been in a position to see since it started. It is taken from the wire, the port's
// events and the kernel, never from the daemon.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>
#include <vector>

#include "tests/sim/judged/history.h"

namespace acmd::sim {

// For each key, the time of the newest evidence about it.
template <class Key>
class Newest {
 public:
  TimePoint operator[](const Key& key) const {
    const auto found = times_.find(key);
    return found == times_.end() ? TimePoint{} : found->second;
  }
  void raise(const Key& key, TimePoint time) {
    TimePoint& newest = times_[key];
    newest = std::max(newest, time);
  }

 private:
  absl::flat_hash_map<Key, TimePoint> times_;
};

// The SA has answered a question about one path, perhaps with "no path".
struct SaWord {
  PKey pkey;
  PathConstraints constraints;
  TimePoint sent;  // The request.
};

struct Evidence {
  Newest<Gid> reported;                       // A trap.
  Newest<std::pair<Gid, uint16_t>> of_place;  // Whether it is in that partition, and at which LID.
  absl::flat_hash_map<Gid, std::vector<SaWord>> of_path;
  Newest<Address> of_address;
};

// A peer's message. It has no date, so its receiver can only take it for as new as its arrival.
struct Overheard {
  Address source;  // Of a request.
  PeerSender sender;
  TimePoint sent;
  TimePoint arrived;
};

class Witness {
 public:
  // It taps the host for as long as it lives.
  Witness(const History& history, Host& host, size_t number);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  // Call these just before the daemon gets to know.
  void see(PortEvent event, TimePoint raised);
  void see_flush();
  void see_file(const Moment& file) { files_.push_back(&file); }

  size_t number() const { return number_; }
  TimePoint started() const { return started_; }
  // The start, or the last flush.
  TimePoint emptied() const { return emptied_; }
  // As of its last event.
  const PortInfo& port() const { return seen_; }
  TimePoint port_seen_at() const { return seen_at_; }
  // The last event that bears on all that it knows.
  TimePoint horizon() const { return horizon_; }
  // The same for paths alone, which a change of QoS bears on too.
  TimePoint path_horizon() const { return std::max(horizon_, qos_horizon_); }
  TimePoint new_sm() const { return new_sm_; }
  TimePoint last_sa_answer() const { return last_answer_; }
  // Its first request since the SA's last answer, or the port's last event.
  std::optional<TimePoint> owed_since() const {
    return owed_since_ && *owed_since_ >= seen_at_ ? owed_since_ : std::nullopt;
  }
  TimePoint last_path_answer() const { return last_path_answer_; }
  // The longest that it has lately had to wait for an answer. Quicker ones wear that off.
  Duration round_trip_seen() const { return round_trip_seen_; }
  // Oldest first.
  const std::vector<Overheard>& overheard() const { return overheard_; }
  const std::vector<const Moment*>& files() const { return files_; }

  // Tries that the SA may yet answer: all, and those for one destination.
  size_t open_tries() const;
  bool is_asking_for(Gid gid, Lid lid) const;
  // Whether the SA has turned it away, or has owed it an answer for so long.
  bool left_waiting(Duration duration) const;

  Evidence evidence;
  // For a story.
  std::function<void(const SaMessage&)> on_traffic;
  std::function<void()> on_trap;
  std::function<void()> before_answer;
  // An answer has taken far longer than the one before.
  std::function<void(Duration round_trip)> on_surprise;

 private:
  struct Try {
    uint32_t transaction = 0;
    TimePoint sent;
    std::optional<PathQuery> query;  // For a single path.
  };

  bool may_be_answered(const Try& open) const;
  void on_sa_request(const SaMessage& message);
  void on_sa_message(const SaMessage& message);
  void on_report(Gid gid);
  void on_path(const Try& answered, const SaMessage& message);
  void on_features(const Try& answered, bool qos);
  void on_datagram(const Datagram& datagram);

  const History& history_;
  Port& port_;
  Ticket neighbour_events_;
  size_t number_;
  PortInfo seen_;
  TimePoint seen_at_;
  TimePoint started_;
  TimePoint emptied_;
  TimePoint horizon_;
  TimePoint new_sm_;
  TimePoint qos_horizon_;
  std::optional<bool> qos_;
  TimePoint qos_asked_;
  std::vector<Overheard> overheard_;
  std::vector<const Moment*> files_;

  std::vector<Try> open_;  // Oldest first.
  std::optional<TimePoint> owed_since_;
  bool turned_away_ = false;
  Duration round_trip_seen_{};
  Duration last_round_trip_{};
  TimePoint last_answer_;
  TimePoint last_path_answer_;
};

}  // namespace acmd::sim
