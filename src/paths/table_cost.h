// What a table of all paths would cost the SA, in single queries.
#pragma once

#include <vector>

#include "port/port.h"

namespace acmd {

// The LIDs that a job has shown say little of the fabric's size: its hosts often have neighbouring ones. So
// before the first table, a few single queries look for ports at higher LIDs.
class TableCost {
 public:
  // Measured on OpenSM.
  static constexpr size_t kRecordsPerQuery = 8;

  explicit TableCost(Port& port) : port_(port) {}

  // Whether so many single queries are known to cost as much.
  bool reached_by(size_t queries) const;
  // Where they may, takes the next step in finding that out.
  void search(size_t queries, PKey pkey);
  // As far as is known.
  size_t records() const { return last_table_ != 0 ? last_table_ : port_.fabric_size(); }
  void saw_table(size_t records) { last_table_ = records; }
  void stop() {
    samples_.clear();
    open_ = 0;
  }

 private:
  static constexpr size_t kUnicastLids = 0xC000;
  // One place without a port may be a host that is off.
  static constexpr size_t kHolesToEnd = 3;

  size_t last_place() const { return kUnicastLids >> port_.info().lmc; }
  void sample(size_t place, PKey pkey);

  Port& port_;
  size_t last_table_ = 0;
  size_t vacant_ = 0;     // A place in the order of LIDs that has no port; zero until one is found.
  bool stepped_ = false;  // With no vacant place since, so the next try goes twice as far.
  size_t open_ = 0;
  size_t first_ = 0;  // The place that is being tried.
  size_t holes_ = 0;  // Found from there on.
  std::vector<Ticket> samples_;
};

}  // namespace acmd
