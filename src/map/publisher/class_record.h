// What the SA has said of one class of paths, and whether that may be published.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "map/format/content.h"
#include "map/publisher/records.h"

namespace acmd::publisher {

// The SA's answer for one pair of the class.
struct Sample {
  map::End from;
  map::End to;
  std::optional<map::Traits> path;  // Empty where it has none.
};

class ClassRecord {
 public:
  enum class State : uint8_t {
    open,       // Its path is new, and is not the one that the model expects. One more round must show it.
    confirmed,  // Only such a class is published.
    contested,  // Its pairs differed in the last round. The fabric may just have been changing.
    disputed,   // They did so again: the model is wrong.
  };

  // A dispute ends when no pair has differed for so long. The pair that showed it may only have left.
  static constexpr Duration kDisputeMemory = 10min;

  // Takes all that one round has brought. Returns whether that casts doubt on the tables.
  bool note(std::span<const Sample> samples, Capacity expected, TimePoint now);

  State state() const { return state_; }
  const std::optional<map::Traits>& path() const { return path_; }
  // Whether its pairs differ in their SLs, as under some routing engines.
  bool sls_differ() const { return sls_differ_ && (state_ == State::contested || state_ == State::disputed); }
  // These are to be asked for again.
  const std::vector<Sample>& suspects() const { return suspects_; }

 private:
  State state_ = State::open;
  bool asked_ = false;
  bool sls_differ_ = false;
  std::optional<map::Traits> path_;
  std::vector<Sample> suspects_;
  TimePoint differed_at_;
};

}  // namespace acmd::publisher
