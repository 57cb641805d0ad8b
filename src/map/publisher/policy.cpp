// It follows osm_qos_parser_l.l. There a keyword counts wherever it stands, and its value lasts until the
// next one, over any number of lines.
#include "map/publisher/policy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdlib>

namespace acmd::publisher {
namespace {

constexpr uint64_t kSdpServices = 0x10000;
constexpr uint64_t kRdmaCmServices = 0x1060000;  // Of the TCP port space, which RDS and iSER use.
constexpr uint64_t kRdsPort = 0x48CA;
constexpr uint64_t kIserPort = 0x0CBC;
constexpr uint64_t kPartitionBits = 0x7FFF;

// Of two that begin alike, the longer comes first.
constexpr std::string_view kSections[] = {"qos-ulps",     "port-groups", "port-group",      "qos-setup",
                                          "vlarb-tables", "vlarb-scope", "sl2vl-tables",    "sl2vl-scope",
                                          "qos-levels",   "qos-level",   "qos-match-rules", "qos-match-rule"};
// Each is followed by a colon.
constexpr std::string_view kTextKeys[] = {"name",        "use",        "port-name", "partition",
                                          "node-type",   "group",      "across",    "across-from",
                                          "across-to",   "from",       "to",        "source",
                                          "destination", "vlarb-high", "vlarb-low", "qos-level-name"};
constexpr std::string_view kNumberKeys[] = {"port-guid",  "pkey",       "sl2vl-table",  "sl",
                                            "mtu-limit",  "rate-limit", "path-bits",    "packet-life",
                                            "service-id", "qos-class",  "vl-high-limit"};
constexpr std::string_view kUlps[] = {"default", "any", "sdp", "rds", "iser", "srp", "ipoib"};
constexpr std::string_view kUlpMatches[] = {
    "service-id", "port-num", "pkey", "target-port-guid", "source-port-guid", "source-target-port-guid"};

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

// As strtoull() reads it for OpenSM: a leading zero means octal.
std::optional<uint64_t> policy_number(std::string text) {
  absl::StripAsciiWhitespace(&text);
  absl::AsciiStrToLower(&text);
  const bool hex = text.starts_with("0x");
  if (text.size() <= (hex ? 2U : 0U) ||
      text.find_first_not_of(hex ? "0123456789abcdef" : "0123456789", hex ? 2 : 0) != std::string::npos) {
    return std::nullopt;
  }
  return std::strtoull(text.c_str(), nullptr, 0);
}

bool add_intervals(std::vector<Interval>& intervals, const std::string& list, uint64_t offset = 0,
                   uint64_t mask = UINT64_MAX) {
  for (const auto item : absl::StrSplit(list, ',')) {
    const std::vector<std::string> ends = absl::StrSplit(item, '-');
    const auto one = policy_number(ends.front());
    const auto other = policy_number(ends.back());
    if (ends.size() > 2 || !one || !other || (offset != 0 && std::max(*one, *other) > UINT16_MAX))
      return false;
    intervals.push_back(
        {offset + std::min(*one & mask, *other & mask), offset + std::max(*one & mask, *other & mask)});
  }
  return true;
}

struct Keyword {
  enum class Kind : uint8_t { begin, end, text, numbers, ulp };

  Kind kind{};
  std::string_view name;
  std::string_view match;  // Of a ULP, if it has one.
  size_t size = 0;
};

std::optional<Keyword> ulp_at(std::string_view text) {
  for (const std::string_view ulp : kUlps) {
    if (absl::AsciiStrToLower(std::string{text.substr(0, ulp.size())}) != ulp) continue;
    std::string_view rest = after_blanks(text.substr(ulp.size()));
    if (rest.starts_with(':')) return Keyword{Keyword::Kind::ulp, ulp, {}, text.size() - rest.size()};
    if (!rest.starts_with(',')) continue;
    rest = after_blanks(rest.substr(1));
    for (const std::string_view match : kUlpMatches) {
      if (rest.starts_with(match))
        return Keyword{Keyword::Kind::ulp, ulp, match, text.size() - rest.size() + match.size()};
    }
  }
  return std::nullopt;
}

std::optional<Keyword> key_at(std::string_view text, std::span<const std::string_view> keys,
                              Keyword::Kind kind) {
  for (const std::string_view key : keys) {
    if (!text.starts_with(key)) continue;
    const std::string_view rest = after_blanks(text.substr(key.size()));
    if (rest.starts_with(':')) return Keyword{kind, key, {}, text.size() - rest.size() + 1};
  }
  return std::nullopt;
}

class PolicyReader {
 public:
  explicit PolicyReader(std::string_view text) : text_(text), rest_(text) {}

  Result<Policy> read() {
    size_t start = 0;
    bool understood = read_no_value();
    while (understood && !rest_.empty()) {
      start = text_.size() - rest_.size();
      const Keyword keyword = keyword_here().value();
      rest_.remove_prefix(keyword.size);
      understood = take(keyword);
    }
    if (!understood) {
      const auto line = 1 + std::ranges::count(text_.substr(0, start), '\n');
      return fail("what begins in line {} is not understood: {}", line, excerpt(text_.substr(start)));
    }
    if (!open_.empty()) return fail("it ends within {}", open_.back());
    std::erase(policy_.rules, Rule{});
    std::erase(policy_.groups, PortGroup{});
    return std::move(policy_);
  }

 private:
  bool within(std::string_view section) const { return !open_.empty() && open_.back() == section; }

  std::optional<Keyword> keyword_here() const {
    if (!absl::ascii_isalpha(static_cast<unsigned char>(rest_.front()))) return std::nullopt;
    if (const auto found = within("qos-ulps") ? ulp_at(rest_) : key_at(rest_, kTextKeys, Keyword::Kind::text))
      return found;
    if (const auto found = key_at(rest_, kNumberKeys, Keyword::Kind::numbers)) return found;
    const size_t skip = rest_.starts_with("end-") ? 4 : 0;
    for (const std::string_view section : kSections) {
      if (rest_.substr(skip).starts_with(section))
        return Keyword{
            skip != 0 ? Keyword::Kind::end : Keyword::Kind::begin, section, {}, skip + section.size()};
    }
    return std::nullopt;
  }

  // Moves past a comment, a quoted text or one character, and returns that.
  std::string_view next_token() {
    size_t size = 1;
    if (rest_.front() == '#') size = std::min(rest_.find('\n'), rest_.size());
    if (rest_.front() == '"' && rest_.find('"', 1) != std::string_view::npos) size = rest_.find('"', 1) + 1;
    const std::string_view token = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return token;
  }

  // Texts between commas, without their blanks unless those are quoted. A colon in a later line belongs to a
  // key that we do not know. In the first line of a description, no keyword counts.
  std::optional<std::vector<std::string>> read_value(bool description) {
    std::vector<std::string> items{""};
    for (bool first_line = true; !rest_.empty() && ((description && first_line) || !keyword_here());) {
      const std::string_view token = next_token();
      if (token == ":" && !first_line) return std::nullopt;
      if (token == "\n") first_line = false;
      if (token == ",") {
        items.emplace_back();
      } else if (token.size() > 1 && token.front() == '"') {
        items.back() += token.substr(1, token.size() - 2);
      } else if (token.front() != '#' && !absl::ascii_isspace(static_cast<unsigned char>(token.front()))) {
        items.back() += token;
      }
    }
    return items;
  }

  bool read_no_value() { return read_value(false) == std::vector<std::string>{""}; }

  std::string read_numbers() {
    std::string numbers;
    while (!rest_.empty() && !keyword_here()) {
      if (const std::string_view token = next_token(); token.front() != '#') numbers += token;
    }
    return numbers;
  }

  bool take(const Keyword& keyword) {
    switch (keyword.kind) {
      case Keyword::Kind::begin:
        open_.push_back(keyword.name);
        if (within("qos-match-rule")) policy_.rules.emplace_back();
        if (within("port-group")) policy_.groups.emplace_back();
        return read_no_value();
      case Keyword::Kind::end:
        if (!within(keyword.name)) return false;
        open_.pop_back();
        return read_no_value();
      case Keyword::Kind::text: return !open_.empty() && take_text(keyword.name);
      case Keyword::Kind::numbers: return !open_.empty() && take_numbers(keyword.name, read_numbers());
      case Keyword::Kind::ulp: return take_ulp(keyword.name, keyword.match);
    }
    return false;
  }

  bool take_text(std::string_view key) {
    if (key.starts_with("vlarb-")) return !read_numbers().empty();  // Pairs with colons.
    std::optional<std::vector<std::string>> items = read_value(key == "use");
    if (!items || !within("port-group")) return items.has_value();
    PortGroup& group = policy_.groups.back();
    if (key == "partition") group.names_partitions = true;
    if (key != "port-name") return true;
    for (std::string& item : *items) {  // "node1 mlx5_0/P1".
      absl::StripAsciiWhitespace(&item);
      const size_t slash = item.rfind('/');
      if (slash == std::string::npos || slash + 2 >= item.size()) return false;
      group.names.emplace(item.substr(0, slash),
                          static_cast<unsigned>(std::strtoul(&item[slash + 2], nullptr, 0)));
    }
    return true;
  }

  bool take_numbers(std::string_view key, const std::string& list) {
    if (within("qos-match-rule") && key == "service-id")
      return add_intervals(policy_.rules.back().service_ids, list);
    if (within("qos-match-rule") && key == "qos-class")
      return add_intervals(policy_.rules.back().qos_classes, list);
    if (within("port-group") && key == "port-guid") return add_intervals(policy_.groups.back().guids, list);
    if (within("port-group") && key == "pkey")
      return add_intervals(policy_.groups.back().pkeys, list, 0, kPartitionBits);
    std::vector<Interval> unused;
    return key != "service-id" && key != "qos-class" && key != "port-guid" && add_intervals(unused, list);
  }

  // "iser, port-num 900 : 4".
  bool take_ulp(std::string_view ulp, std::string_view match) {
    const std::vector<std::string> parts = absl::StrSplit(read_numbers(), ':');
    if (parts.size() != 2 || !policy_number(parts[1])) return false;
    if (match.ends_with("guid")) return add_intervals(policy_.groups.emplace_back().guids, parts[0]);
    std::vector<Interval>& services = policy_.rules.emplace_back().service_ids;
    if (match == "service-id") return add_intervals(services, parts[0]);
    if (match == "port-num")
      return add_intervals(services, parts[0], ulp == "sdp" ? kSdpServices : kRdmaCmServices);
    if (ulp == "sdp") services.push_back({kSdpServices, kSdpServices + UINT16_MAX});
    if (ulp == "rds") services.push_back({kRdmaCmServices + kRdsPort, kRdmaCmServices + kRdsPort});
    if (ulp == "iser") services.push_back({kRdmaCmServices + kIserPort, kRdmaCmServices + kIserPort});
    return true;
  }

  std::string_view text_;
  std::string_view rest_;
  std::vector<std::string_view> open_;
  Policy policy_;
};

}  // namespace

bool Policy::depends_on_pkeys() const {
  return std::ranges::any_of(
      groups, [](const PortGroup& group) { return group.names_partitions || !group.pkeys.empty(); });
}

Result<Policy> parse_policy(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return PolicyReader{text}.read();
}

}  // namespace acmd::publisher
