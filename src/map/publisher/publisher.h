// Reads all paths from the SA, gently, and keeps a map of them true.
//
// It does one thing at a time: a look at the fabric, or the reading of one row or column. A head is written
// only at the end of a look, and is dated at its beginning. So whatever a look can find is gone from every
// host one lease after it happened, and a publisher that fails in any way just lets the map expire.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "map/publisher/atlas.h"

namespace acmd::publisher {

struct Settings {
  // Of the SA's time, while the map lacks something. Reading old rows again takes a fifth of that.
  double share = 0.25;
  // Empty for all in which the port is a full member.
  std::vector<PKey> partitions;
};

struct Status {
  struct Partition {
    Progress progress;
    std::optional<map::Head> head;  // The last that was stored.
  };

  std::map<PKey, Partition> partitions;
  map::Qos qos{};
  std::string error;  // Why the last look led to no head.
  Counters<Change> changes;
  uint64_t requests = 0;
  Duration sa_time{};
  Duration look_time{};
  uint64_t failed_looks = 0;
  uint64_t failed_writes = 0;
};

class Publisher {
 public:
  // From the beginning of one look to that of the next. Within these limits, looks keep to half the share.
  static constexpr Duration kLeastLookInterval = 1s;
  static constexpr Duration kMostLookInterval = 3s;
  // A row younger than this is not read again without a cause.
  static constexpr Duration kLeastRowAge = 1min;

  struct Hooks {
    std::function<map::WallTime()> wall_clock;
    // The text of the SM's QoS policy file, or why there is none.
    std::function<Result<std::string>()> read_policy;
    std::function<void()> after_look;  // May be empty.
  };

  Publisher(Scheduler& scheduler, Log& log, SaClient& sa, Shelf& shelf, Settings settings, Hooks hooks);

  // Call it once the SA client has the port's new state.
  void on_port_change(PortEvent event);
  void on_trap();

  Status status() const;

 private:
  struct Edition {
    std::vector<uint8_t> file;
    map::Digest digest;
    Progress progress;
    TimePoint made;
    std::optional<map::Head> stored;
  };

  void step();
  void look();
  void end_look(Result<Sight> sight, map::WallTime began, Duration cost);
  void read(const Task& task);
  std::vector<PKey> partitions() const;
  Result<> publish(PKey partition, Sheet& sheet, map::Head head);
  void set_error(std::string error);

  Scheduler& scheduler_;
  Log& log_;
  SaClient& sa_;
  Shelf& shelf_;
  Settings settings_;
  Hooks hooks_;
  Reader reader_;
  Lookout lookout_;
  Atlas atlas_;
  std::map<PKey, Edition> editions_;
  PortInfo port_;
  Timer timer_;
  bool asking_ = false;
  bool sighted_ = false;  // The last look succeeded.
  bool trapped_ = false;  // Since the last look began.
  TimePoint look_began_;
  TimePoint last_read_;
  TimePoint rested_at_;  // When what it has asked so far is within its share.
  TimePoint next_renewal_;
  Status status_;
};

}  // namespace acmd::publisher
