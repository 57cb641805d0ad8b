// OpenSM's QoS policy file, read only to learn which questions and which ports it tells apart. What their
// paths then get is for the SA to say.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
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

// A port is in the group if any of these has it. Node types are left out: they always count.
struct PortGroup {
  bool operator==(const PortGroup&) const = default;

  std::vector<Interval> guids;
  std::vector<Interval> pkeys;                       // Without the bit of a full member.
  std::set<std::pair<std::string, unsigned>> names;  // A node's description, and a port's number.
  bool names_partitions = false;                     // By names that only the SM knows.
};

struct Policy {
  // Whether a port's partitions can change its paths within one of them.
  bool depends_on_pkeys() const;
  bool operator==(const Policy&) const = default;

  std::vector<Rule> rules;  // Those that ask for a service ID or QoS class.
  std::vector<PortGroup> groups;
};

// Takes all that OpenSM takes. Fails at the first entry that it does not understand, since that might matter.
Result<Policy> parse_policy(std::string_view text);

// The QoS fields of a question.
struct QosFields {
  bool operator==(const QosFields&) const = default;

  std::optional<uint64_t> service_id;
  std::optional<uint16_t> qos_class;
};

struct ProfilePlan {
  bool operator==(const ProfilePlan&) const = default;

  map::Profiles profiles;
  // For each profile, one of the questions that it answers. The first has neither field.
  std::vector<QosFields> samples{{}};
};

// Questions that meet the same rules share a profile. Fails where that makes too many.
Result<ProfilePlan> plan_profiles(std::span<const Rule> rules);

}  // namespace acmd::publisher
