// OpenSM's QoS policy file, read only to learn which service IDs and QoS classes it tells apart.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "map/format/content.h"

namespace acmd::publisher {

struct Interval {
  bool operator==(const Interval&) const = default;

  uint64_t first = 0;
  uint64_t last = 0;
};

// What a rule asks of a question. An empty list asks nothing.
struct Rule {
  bool operator==(const Rule&) const = default;

  std::vector<Interval> service_ids;
  std::vector<Interval> qos_classes;
};

// The rules that ask for either. Fails at the first line that it does not understand, since that might.
Result<std::vector<Rule>> parse_policy(std::string_view text);

// The QoS fields of a question.
struct QosFields {
  bool operator==(const QosFields&) const = default;

  std::optional<uint64_t> service_id;
  std::optional<uint16_t> qos_class;
};

struct ProfilePlan {
  bool operator==(const ProfilePlan&) const = default;

  map::Profiles profiles;
  // For each plane, one of the questions that it answers. The first has neither field.
  std::vector<QosFields> samples{{}};
};

// Questions that meet the same rules share a profile. Fails where that makes too many.
Result<ProfilePlan> plan_profiles(std::span<const Rule> rules);

}  // namespace acmd::publisher
