// One look at the fabric: all that the publisher asks the SA in order to learn of changes.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "map/publisher/reader.h"

namespace acmd::publisher {

// What a look found.
struct Sight {
  SaFeatures features;
  std::optional<SmRecord> sm;
  std::vector<Reading> own_rows;  // One for each partition.
  // Only from a close look. The rows were read first, so that the tables show the cause of whatever they do.
  std::vector<Reading> other_rows;
  std::optional<Topology> topology;

  bool new_sm = false;
  bool sm_busy = false;  // Since the last look it has done more than its periodic check.
  bool swept = false;    // It has sent as much as it takes to go over the whole fabric.
  // The SA gives other SLs each time that it is asked, as OpenSM's dfsssp does.
  bool random_sls = false;
};

class Lookout {
 public:
  // The tables of ports and links are large. They are read while the SM is active or an own row changes, and
  // otherwise at this interval.
  static constexpr Duration kCloseLookInterval = 10s;

  struct Plan {
    std::vector<LineId> own_rows;
    std::vector<std::pair<LineId, QosFields>> other_rows;
    bool closely = false;
  };

  Lookout(const Scheduler& scheduler, Reader& reader) : scheduler_(scheduler), reader_(reader) {}

  void look(Plan plan, Reader::Done<Sight> done);
  // Only a sweep that begins after this counts.
  void restart_sweep_count() { sweep_packets_ = 0; }

 private:
  // Calls `next` with a good result, and ends the look with a bad one.
  template <class T, class Next>
  Reader::Done<T> then(Next next);
  void read_own_rows();
  void read_other_rows();
  bool needs_close_look() const;
  void finish();
  void judge_activity();
  void judge_sls();

  const Scheduler& scheduler_;
  Reader& reader_;
  Plan plan_;
  Reader::Done<Sight> done_;
  Sight sight_;

  // From the last look that succeeded.
  std::optional<SmRecord> sm_;
  SaFeatures features_;
  std::vector<Reading> own_rows_;
  bool sm_was_busy_ = false;
  TimePoint last_close_look_;
  size_t switches_ = 0;
  size_t physical_ports_ = 0;
  uint64_t sweep_packets_ = 0;
  bool random_sls_ = false;
  unsigned looks_to_the_contrary_ = 0;
};

}  // namespace acmd::publisher
