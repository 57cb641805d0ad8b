#include "map/publisher/policy_watch.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

template <class T>
void add_new(std::vector<T>& all, const std::vector<T>& more) {
  for (const T& each : more) {
    // With so many the policy is too fine anyway, and the search would take long.
    if (all.size() > map::kMaxRanges || std::ranges::find(all, each) == all.end()) all.push_back(each);
  }
}

}  // namespace

bool PolicyWatch::update(const Result<std::string>& file) {
  map::Digest digest;
  if (file) digest = map::Digest::of({reinterpret_cast<const uint8_t*>(file->data()), file->size()});
  if (digest == digest_) return false;
  const bool first = !std::exchange(digest_, digest);
  latest_ = file.and_then([](const std::string& text) {
    return parse_policy(text).map_error([](const std::string& why) { return "in the policy file, " + why; });
  });
  if (first || !latest_) {
    possible_ = latest_;
  } else if (possible_) {
    add_new(possible_->rules, latest_->rules);
    add_new(possible_->groups, latest_->groups);
  } else {
    possible_ = fail("the SM may not have loaded the new policy file yet");
  }
  if (!first) {
    pending_ = true;
    log_.info(Topic::fabric, "the QoS policy file has changed");
  }
  replan();
  return !first;
}

void PolicyWatch::loaded() {
  pending_ = false;
  possible_ = latest_;
  replan();
}

void PolicyWatch::replan() {
  const auto plan = possible_.and_then([](const Policy& policy) {
    return plan_profiles(policy.rules).map_error([](const std::string& why) {
      return "the policy is too fine: " + why;
    });
  });
  error_ = plan ? "" : plan.error();
  plan_ = plan.value_or(ProfilePlan{.profiles = {.qos = map::Qos::unknown}});
}

}  // namespace acmd::publisher
