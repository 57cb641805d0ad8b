// Computes all paths from the SA's tables, and keeps a map of them true.
//
// It works in rounds. Each polls the SM's record, lets the Mapper catch up with whatever the SM has done, and
// writes a head for each partition that is dated at the round's beginning. So whatever a round can find is
// gone from every host one lease after it happened, and a publisher that fails in any way just lets the map
// expire.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "map/publisher/mapper.h"
#include "map/publisher/policy_watch.h"
#include "map/publisher/version_writer.h"

namespace acmd::publisher {

struct Status {
  struct Partition {
    std::optional<map::Head> head;  // The last that was stored.
    std::string problem;            // Why it will not become whole.
  };

  std::map<PKey, Partition> partitions;
  std::map<PKey, std::string> unmapped;  // With the reason.
  std::vector<SlowCable> slow_cables;
  map::Qos qos{};
  std::string error;  // Why the last round led to no head.
  // Of a round that has lasted for a while: what it reads, and how much of that it has.
  std::string_view reading;
  double share_read = 0;
  Counters<Change> changes;
  uint64_t requests = 0;
  Duration sa_time{};  // These two are reckoned from the requests' sizes.
  Duration round_cost{};
  TimePoint oldest_read;
  uint64_t failed_rounds = 0;
  uint64_t failed_writes = 0;
};

class Publisher {
 public:
  // From the beginning of one round to that of the next: after a failure, and while something is under way.
  static constexpr Duration kRetryInterval = 1s;
  static constexpr Duration kShortInterval = 250ms;
  // It waits for the end of a sweep until the last head is so old, and then takes the tables as they are.
  static constexpr Duration kLongestWait = 3s;

  struct Hooks {
    std::function<map::WallTime()> wall_clock;
    // The text of the SM's QoS policy file, which is empty where the SM has none, or why it is not known.
    std::function<Result<std::string>()> read_policy;
    std::function<void()> after_round;  // May be empty.
  };

  Publisher(Scheduler& scheduler, Log& log, SaClient& sa, MapStore& store, Settings settings, Hooks hooks);

  // Call it once the SA client has the port's new state.
  void on_port_change(PortEvent event);
  void on_trap();

  Status status() const;
  // As of the last reading.
  const std::map<Lid, Node>& nodes() const { return mapper_.tables().tables().nodes(); }

 private:
  struct Published {
    VersionWriter writer;
    map::Head head;  // The last that named it, whether or not it could be stored.
    Progress progress;
    Status::Partition status;
  };

  void ask(Queries queries, void (Publisher::*next)());
  void poll(void (Publisher::*next)());
  bool may_wait();
  void begin_round();
  void after_first_poll();
  void check_ports();
  void show_ports();
  bool read_policy();
  QosPlan plan_qos();
  void work();
  void after_last_poll();
  void publish_all();
  Result<> publish(PKey partition, PartitionPaths& paths);
  void end_round(Duration interval);
  void fail_round(std::string error);
  void set_error(std::string error);

  Scheduler& scheduler_;
  Log& log_;
  SaClient& sa_;
  MapStore& store_;
  Settings settings_;
  Hooks hooks_;
  SaReader reader_;
  ChangeDetector detector_;
  PolicyWatch policy_;
  Mapper mapper_;
  std::map<PKey, Published> published_;
  std::vector<map::End> default_ends_;  // Of the default partition's version.
  PortInfo port_;
  Timer timer_;
  PollResult polled_;
  std::vector<Lid> absent_;
  SaFeatures planned_for_;
  bool in_round_ = false;
  bool trapped_ = false;  // Since the round began.
  TimePoint began_;
  map::WallTime began_at_wall_;
  Duration spent_before_{};
  TimePoint published_at_;
  std::optional<TimePoint> wait_until_;
  Status status_;
};

}  // namespace acmd::publisher
