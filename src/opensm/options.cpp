#include "opensm/options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

namespace acmd::opensm {
namespace {

struct Flag {
  char letter;
  std::string_view name;
  size_t shortest;  // The shortest start of the name that no other option has.
};

constexpr std::array kFlags{Flag{'F', "config", 4}, Flag{'Y', "qos_policy_file", 4}, Flag{'g', "guid", 4},
                            Flag{'R', "routing_engine", 3}};
constexpr std::string_view kLettersWithNoValue = "eANWBIQvVhoryxz";

struct Match {
  char letter = 0;
  std::optional<std::string> value;  // Empty where it is the next word.
};

// OpenSM calls getopt_long_only(), which takes "--config F", "-conf=F", "-F F" and "-BFF" alike.
Match match_flag(std::string_view word) {
  if (!word.starts_with('-')) return {};
  const std::string_view text = word.substr(word.starts_with("--") ? 2 : 1);
  const std::string_view name = text.substr(0, text.find('='));
  for (const Flag& flag : kFlags) {
    if (name.size() < flag.shortest || !flag.name.starts_with(name)) continue;
    return name == text ? Match{flag.letter} : Match{flag.letter, std::string{text.substr(name.size() + 1)}};
  }
  const size_t at = text.find_first_not_of(kLettersWithNoValue);
  if (word.starts_with("--") || at == std::string_view::npos || name.starts_with("guid_")) return {};
  return at + 1 == text.size() ? Match{text[at]} : Match{text[at], std::string{text.substr(at + 1)}};
}

uint64_t number_of(const std::string& text, int base) { return std::strtoull(text.c_str(), nullptr, base); }

}  // namespace

Options Options::from_arguments(std::string_view words) {
  Options options;
  const std::vector<std::string> list = absl::StrSplit(std::string{words}, '\0');
  for (size_t i = 1; i < list.size(); ++i) {
    const Match match = match_flag(list[i]);
    const std::string value = match.value.value_or(i + 1 < list.size() ? list[i + 1] : "");
    if (match.letter == 'F') options.config_file = value;
    if (match.letter == 'Y') options.policy_file = value;
    if (match.letter == 'g') options.guid = Guid{number_of(value, 16)};
    if (match.letter == 'R') options.routing_engines = value;
  }
  return options;
}

// As osm_subn_parse_conf_file() and clean_val() in osm_subnet.c.
Options Options::from_file(std::string_view text) {
  Options options;
  const std::vector<std::string> lines = absl::StrSplit(std::string{text}, '\n');
  for (std::string line : lines) {
    line.resize(std::min(line.find('#'), line.size()));
    absl::StripAsciiWhitespace(&line);
    const size_t gap = line.find_first_of(" \t");
    if (gap == std::string::npos) continue;
    const std::string name = line.substr(0, gap);
    std::string value = line.substr(line.find_first_not_of(" \t", gap));
    if (value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\''))
      value = value.substr(1, value.size() - 2);
    if (name == "qos_policy_file") options.policy_file = value == "(null)" ? "" : value;
    if (name == "sa_key") options.sa_key = number_of(value, 0);
    if (name == "routing_engine") options.routing_engines = value;
    if (name == "guid") options.guid = Guid{number_of(value, 0)};
  }
  return options;
}

// These are the engines that have a path_sl().
bool choose_sls(std::string_view routing_engines) {
  const std::vector<std::string> names =
      absl::StrSplit(std::string{routing_engines}, absl::ByAnyChar(", \t"));
  return std::ranges::any_of(names, [](const std::string& name) {
    return name == "lash" || name == "dfsssp" || name == "nue" || name == "torus-2QoS";
  });
}

}  // namespace acmd::opensm
