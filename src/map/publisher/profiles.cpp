// Sorts questions into profiles, by the rules that they meet.
#include <algorithm>
#include <map>
#include <set>

#include "map/publisher/policy.h"

namespace acmd::publisher {
namespace {

constexpr uint64_t kLastQosClass = 0xFFF;

// For each rule, whether a question meets it.
using Matches = std::vector<bool>;

// The kinds of one field. The first is that of a question without it.
struct Kinds {
  map::Ranges ranges;
  std::vector<Matches> matches;
  std::vector<std::optional<uint64_t>> samples;
};

Result<Kinds> find_kinds(std::span<const Rule> rules, std::vector<Interval> Rule::*field, uint64_t highest) {
  const auto matches_of = [&](std::optional<uint64_t> number) {
    const auto covers = [&](Interval each) {
      return number && each.first <= *number && *number <= each.last;
    };
    Matches matches;
    for (const Rule& rule : rules) {
      matches.push_back((rule.*field).empty() || std::ranges::any_of(rule.*field, covers));
    }
    return matches;
  };
  std::set<uint64_t> starts;
  for (const Rule& rule : rules) {
    for (const Interval interval : rule.*field) {
      if (interval.first <= highest) starts.insert(interval.first);
      if (interval.last < highest) starts.insert(interval.last + 1);
    }
  }
  if (starts.size() > map::kMaxRanges) return fail("it has more than {} ranges", map::kMaxRanges / 2);

  Kinds kinds{.matches = {matches_of({})}, .samples = {std::nullopt}};
  for (const uint64_t start : starts) {
    const Matches matches = matches_of(start);
    const auto kind = static_cast<size_t>(std::ranges::find(kinds.matches, matches) - kinds.matches.begin());
    if (kind == UINT8_MAX) return fail("it tells more than {} profiles apart", map::kMaxProfiles);
    if (kind == kinds.matches.size()) {
      kinds.matches.push_back(matches);
      kinds.samples.emplace_back(start);
    }
    kinds.ranges.starts.push_back(start);
    kinds.ranges.kinds.push_back(static_cast<uint8_t>(kind));
  }
  return kinds;
}

}  // namespace

Result<ProfilePlan> plan_profiles(std::span<const Rule> rules) {
  if (rules.size() > map::kMaxRanges) return fail("it has more than {} such rules", map::kMaxRanges);
  const auto services = find_kinds(rules, &Rule::service_ids, UINT64_MAX);
  const auto classes = find_kinds(rules, &Rule::qos_classes, kLastQosClass);
  if (!services || !classes) return tl::unexpected(services ? classes.error() : services.error());

  ProfilePlan plan{.profiles = {.qos = map::Qos::profiled,
                                .service_ids = services->ranges,
                                .qos_classes = classes->ranges,
                                .class_kinds = static_cast<uint8_t>(classes->matches.size())}};
  plan.profiles.tables.clear();
  plan.samples.clear();
  std::map<Matches, uint8_t> tables;
  for (size_t service = 0; service < services->matches.size(); ++service) {
    for (size_t qos_class = 0; qos_class < classes->matches.size(); ++qos_class) {
      Matches both = services->matches[service];
      for (size_t i = 0; i < both.size(); ++i) both[i] = both[i] && classes->matches[qos_class][i];
      const auto [table, is_new] = tables.try_emplace(std::move(both), static_cast<uint8_t>(tables.size()));
      if (tables.size() > map::kMaxProfiles)
        return fail("it tells more than {} profiles apart", map::kMaxProfiles);
      if (is_new) plan.samples.push_back({services->samples[service], classes->samples[qos_class]});
      plan.profiles.tables.push_back(table->second);
    }
  }
  return plan;
}

}  // namespace acmd::publisher
