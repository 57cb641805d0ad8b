#include "config/host_range.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/number.h"
#include "config/words.h"

namespace acmd {
namespace {

constexpr std::string_view kHostSeparators = ", \t\r\n";
constexpr size_t kMaxRangeDigits = 18;

struct NumberRange {
  uint64_t first = 0;
  uint64_t last = 0;
  size_t width = 0;
};

// Plain text, and the brackets that follow it, if any.
struct HostPiece {
  std::string_view text;
  std::vector<NumberRange> ranges;
};

// One name with its brackets.
struct HostPattern {
  std::vector<HostPiece> pieces;
  uint64_t count = 1;
};

tl::unexpected<std::string> too_many_hosts() {
  return fail("the host list has more than {} names, which is the limit", kMaxHostListSize);
}

Result<NumberRange> parse_number_range(std::string_view text) {
  const size_t dash = text.find('-');
  const std::string_view from = trimmed(text.substr(0, dash));
  const std::string_view to = dash == std::string_view::npos ? from : trimmed(text.substr(dash + 1));
  const auto first = parse_decimal<uint64_t>(from);
  const auto last = parse_decimal<uint64_t>(to);
  if (!first || !last || std::max(from.size(), to.size()) > kMaxRangeDigits) {
    return fail("{} in brackets is not a number or a range such as 1-16", in_quotes(text));
  }
  if (*first > *last) return fail("the range {} runs backwards", in_quotes(text));
  return NumberRange{*first, *last, from.size()};
}

// Takes one pattern off the front of `rest`.
Result<HostPattern> take_host_pattern(std::string_view& rest) {
  const std::string_view start = rest;
  HostPattern pattern;
  size_t longest = 0;
  while (!rest.empty() && kHostSeparators.find(rest.front()) == std::string_view::npos) {
    HostPiece& piece = pattern.pieces.emplace_back();
    piece.text = rest.substr(0, rest.find_first_of("[], \t\r\n"));
    rest.remove_prefix(piece.text.size());
    longest += piece.text.size();
    if (rest.starts_with(']')) return fail("{} has a ']' with no '[' before it", in_quotes(start));
    if (rest.starts_with('[')) {
      const size_t close = rest.find(']');
      if (close == std::string_view::npos) return fail("{} has a '[' with no ']' after it", in_quotes(start));
      uint64_t numbers = 0;
      size_t widest = 0;
      for (const std::string_view item : split_at(rest.substr(1, close - 1), ',')) {
        const auto range = parse_number_range(item);
        if (!range) return tl::unexpected(range.error());
        numbers += range->last - range->first + 1;
        if (numbers > kMaxHostListSize) return too_many_hosts();
        widest = std::max({widest, range->width, std::to_string(range->last).size()});
        piece.ranges.push_back(*range);
      }
      rest.remove_prefix(close + 1);
      longest += widest;
      pattern.count *= numbers;
      if (pattern.count > kMaxHostListSize) return too_many_hosts();
    }
    if (longest > kMaxHostListName) {
      return fail("{} gives names of more than {} characters", in_quotes(start), kMaxHostListName);
    }
  }
  return pattern;
}

void expand_pieces(std::span<const HostPiece> pieces, std::string& name, std::vector<std::string>& names) {
  if (pieces.empty()) return names.push_back(name);
  const size_t before = name.size();
  const HostPiece& piece = pieces.front();
  name += piece.text;
  if (piece.ranges.empty()) expand_pieces(pieces.subspan(1), name, names);
  for (const NumberRange& range : piece.ranges) {
    for (uint64_t number = range.first; number <= range.last; ++number) {
      name.resize(before + piece.text.size());
      name += fmt::format("{:0{}}", number, range.width);
      expand_pieces(pieces.subspan(1), name, names);
    }
  }
  name.resize(before);
}

}  // namespace

Result<std::vector<std::string>> expand_host_list(std::string_view text) {
  std::vector<HostPattern> patterns;
  uint64_t count = 0;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(kHostSeparators), text.size()));
    if (text.empty()) break;
    auto pattern = take_host_pattern(text);
    if (!pattern) return tl::unexpected(pattern.error());
    count += pattern->count;
    if (count > kMaxHostListSize) return too_many_hosts();
    patterns.push_back(std::move(*pattern));
  }
  if (patterns.empty()) return fail("the host list is empty");

  std::vector<std::string> names;
  names.reserve(count);
  std::string name;
  for (const HostPattern& pattern : patterns) expand_pieces(pattern.pieces, name, names);
  return names;
}

}  // namespace acmd
