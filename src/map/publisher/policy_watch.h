// Follows the policy file. The SM loads it at some later sweep, and until then the old policy may still hold.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "map/publisher/policy.h"

namespace acmd::publisher {

class PolicyWatch {
 public:
  explicit PolicyWatch(Log& log) : log_(log) {}

  // Takes the file as it is now, or why there is none. Returns whether that is news.
  bool update(const Result<std::string>& file);
  // Whether the SM may have yet to load the file.
  bool pending() const { return pending_; }
  // The SM has swept since the last change.
  void loaded();

  // These two tell apart whatever any policy does that the SM may have.
  const Result<Policy>& policy() const { return possible_; }
  const ProfilePlan& plan() const { return plan_; }
  // Why the plan answers no question with a service ID or class. Empty where it does.
  const std::string& error() const { return error_; }

 private:
  void replan();

  Log& log_;
  std::optional<map::Digest> digest_;
  Result<Policy> latest_;
  Result<Policy> possible_;
  bool pending_ = false;
  ProfilePlan plan_;
  std::string error_;
};

}  // namespace acmd::publisher
