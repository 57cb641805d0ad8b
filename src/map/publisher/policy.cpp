#include "map/publisher/policy.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/number.h"

namespace acmd::publisher {
namespace {

constexpr uint64_t kSdpServices = 0x10000;
constexpr uint64_t kRdmaCmServices = 0x1060000;  // Of the TCP port space, which RDS and iSER use.
constexpr uint64_t kRdsPort = 0x48CA;
constexpr uint64_t kIserPort = 0x0CBC;
constexpr uint64_t kLastQosClass = 0xFFF;

constexpr std::string_view kSections[] = {"qos-ulps",     "port-groups", "port-group",      "qos-setup",
                                          "vlarb-tables", "vlarb-scope", "sl2vl-tables",    "sl2vl-scope",
                                          "qos-levels",   "qos-level",   "qos-match-rules", "qos-match-rule"};
// These bear on ports, partitions or what a path is given, all of which show in the rows.
constexpr std::string_view kOtherKeys[] = {
    "name",        "use",    "port-guid",   "port-name",      "partition",
    "node-type",   "pkey",   "group",       "across",         "across-from",
    "across-to",   "from",   "to",          "vlarb-high",     "vlarb-low",
    "sl2vl-table", "sl",     "mtu-limit",   "rate-limit",     "path-bits",
    "packet-life", "source", "destination", "qos-level-name", "vl-high-limit"};
constexpr std::string_view kOtherMatches[] = {"pkey", "target-port-guid", "source-port-guid",
                                              "source-target-port-guid"};

bool among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

std::string_view trimmed(std::string_view text) {
  const auto inner = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {inner.data(), inner.size()};
}

// What comes before and after the first of `marks`.
std::pair<std::string_view, std::string_view> cut_at(std::string_view text, std::string_view marks) {
  const size_t at = text.find_first_of(marks);
  return {trimmed(text.substr(0, at)), at == std::string_view::npos ? "" : trimmed(text.substr(at + 1))};
}

// As OpenSM reads it: a leading zero means octal.
std::optional<uint64_t> policy_number(std::string_view text) {
  return parse_number<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

bool add_intervals(std::vector<Interval>& intervals, std::string_view list, uint64_t offset = 0) {
  if (list.ends_with(',')) return false;
  do {
    const auto [item, rest] = cut_at(list, ",");
    const auto [from, to] = cut_at(item, "-");
    const auto one = policy_number(from);
    const auto other = item.find('-') == std::string_view::npos ? one : policy_number(to);
    if (!one || !other || (offset != 0 && std::max(*one, *other) > UINT16_MAX)) return false;
    intervals.push_back({offset + std::min(*one, *other), offset + std::max(*one, *other)});
    list = rest;
  } while (!list.empty());
  return true;
}

// A line of qos-ulps: "iser, port-num 900 : 4".
bool read_ulp(std::string_view line, Rule& rule) {
  const auto [left, sl] = cut_at(line, ":");
  const auto [name, match] = cut_at(left, ",");
  const auto [key, list] = cut_at(match, " \t");
  const std::string ulp = absl::AsciiStrToLower(std::string{name});
  if (!policy_number(sl)) return false;
  if (ulp == "any" && key == "service-id") return add_intervals(rule.service_ids, list);
  if (ulp == "any" || ulp == "srp" || ulp == "ipoib" || ulp == "default") {
    return key.empty() || among(kOtherMatches, key);
  }
  if (ulp != "sdp" && ulp != "rds" && ulp != "iser") return false;
  if (key == "port-num") {
    return add_intervals(rule.service_ids, list, ulp == "sdp" ? kSdpServices : kRdmaCmServices);
  }
  const uint64_t usual = kRdmaCmServices + (ulp == "rds" ? kRdsPort : kIserPort);
  rule.service_ids = {ulp == "sdp" ? Interval{kSdpServices, kSdpServices + UINT16_MAX}
                                   : Interval{usual, usual}};
  return key.empty();
}

// Takes the file line by line.
class PolicyReader {
 public:
  bool read(std::string_view line) {
    if (among(kSections, line)) {
      open_.push_back(line);
      if (line == "qos-match-rule") rules_.emplace_back();
      return true;
    }
    if (open_.empty()) return false;
    if (line.starts_with("end-") && line.substr(4) == open_.back()) {
      open_.pop_back();
      return true;
    }
    if (open_.back() == "qos-ulps") return read_ulp(line, rules_.emplace_back());
    const auto [key, value] = cut_at(line, ":");
    if (open_.back() == "qos-match-rule") {
      if (key == "service-id") return add_intervals(rules_.back().service_ids, value);
      if (key == "qos-class") return add_intervals(rules_.back().qos_classes, value);
    }
    // OpenSM would take a second key on the line.
    const bool prose = key == "use" || key == "name" || key == "qos-level-name";
    return among(kOtherKeys, key) &&
           (prose || open_.back() != "qos-match-rule" || value.find(':') == std::string_view::npos);
  }

  Result<std::vector<Rule>> finish() {
    if (!open_.empty()) return fail("it ends within {}", open_.back());
    std::erase(rules_, Rule{});
    return std::move(rules_);
  }

 private:
  std::vector<std::string_view> open_;
  std::vector<Rule> rules_;
};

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

Result<std::vector<Rule>> parse_policy(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  PolicyReader reader;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view line = cut_at(text.substr(0, end), "#").first;
    text.remove_prefix(end);
    if (!line.empty() && !reader.read(line))
      return fail("line {} is not understood: {}", number, excerpt(line));
  }
  return reader.finish();
}

Result<ProfilePlan> plan_profiles(std::span<const Rule> rules) {
  if (rules.size() > map::kMaxRanges) return fail("it has more than {} such rules", map::kMaxRanges);
  const auto services = find_kinds(rules, &Rule::service_ids, UINT64_MAX);
  const auto classes = find_kinds(rules, &Rule::qos_classes, kLastQosClass);
  if (!services || !classes) return tl::unexpected(services ? classes.error() : services.error());

  ProfilePlan plan{.profiles = {.qos = map::Qos::profiled,
                                .service_ids = services->ranges,
                                .qos_classes = classes->ranges,
                                .class_kinds = static_cast<uint8_t>(classes->matches.size())}};
  plan.profiles.planes.clear();
  plan.samples.clear();
  std::map<Matches, uint8_t> planes;
  for (size_t service = 0; service < services->matches.size(); ++service) {
    for (size_t qos_class = 0; qos_class < classes->matches.size(); ++qos_class) {
      Matches both = services->matches[service];
      for (size_t i = 0; i < both.size(); ++i) both[i] = both[i] && classes->matches[qos_class][i];
      const auto [plane, is_new] = planes.try_emplace(std::move(both), static_cast<uint8_t>(planes.size()));
      if (planes.size() > map::kMaxProfiles)
        return fail("it tells more than {} profiles apart", map::kMaxProfiles);
      if (is_new) plan.samples.push_back({services->samples[service], classes->samples[qos_class]});
      plan.profiles.planes.push_back(plane->second);
    }
  }
  return plan;
}

}  // namespace acmd::publisher
