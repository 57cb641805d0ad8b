#include "config/words.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

#include "base/text.h"

namespace acmd {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }

bool made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

bool looks_like_ip(std::string_view word) {
  if (made_of(word, "0123456789.:")) return word.find('.') != std::string_view::npos;
  return std::ranges::count(word, ':') >= 2;
}

}  // namespace

std::string_view without_indentation(std::string_view text) {
  while (!text.empty()) {
    if (is_blank(text.front())) {
      text.remove_prefix(1);
    } else if (text.front() == kNoBreakSpace.front() && text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  text = without_indentation(text);
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(kNoBreakSpace))) {
    text.remove_suffix(is_blank(text.back()) ? 1 : kNoBreakSpace.size());
  }
  return text;
}

std::string_view without_comment(std::string_view line) { return line.substr(0, line.find('#')); }

std::vector<std::string_view> split_words(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = without_indentation(line); !line.empty() && line.front() != '#';) {
    size_t size = 1;
    while (size < line.size() && !is_blank(line[size]) && !line.substr(size).starts_with(kNoBreakSpace))
      ++size;
    words.push_back(line.substr(0, size));
    line = without_indentation(line.substr(size));
  }
  return words;
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

bool same_word(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase({a.data(), a.size()}, {b.data(), b.size()});
}

std::string in_quotes(std::string_view text) { return fmt::format("'{}'", excerpt(text)); }

Result<Address> read_address(std::string_view word) {
  if (const auto ip = Address::parse_ip(word)) return *ip;
  if (Address::parse_ip(word.substr(0, word.find_first_of("/%")))) {
    return fail("{} is not a bare IP address: leave out the prefix length or zone", in_quotes(word));
  }
  if (looks_like_ip(word)) return fail("{} is not a valid IP address", in_quotes(word));
  const auto stray = std::ranges::find_if(word, [](char c) {
    return !absl::ascii_isgraph(static_cast<unsigned char>(c)) ||
           std::string_view{"\"'`,;=#[]<>\\/{}()$%*?|"}.find(c) != std::string_view::npos;
  });
  if (stray != word.end())
    return fail("{} is not a host name: it has {} in it", in_quotes(word), in_quotes({stray, 1}));
  if (word.ends_with(':')) return fail("{} is not a host name: leave out the ':'", in_quotes(word));
  if (const auto name = Address::from_name(word)) return *name;
  return fail("{} is not a host name: those have 1 to {} characters", in_quotes(word), Address::kMaxName);
}

Result<PKey> read_pkey(std::string_view word) {
  const auto pkey = PKey::parse(word);
  if (!pkey) return fail("{} is not a P_Key: write it in hexadecimal, such as 0x8001", in_quotes(word));
  if (!*pkey) return fail("the P_Key {} names no partition", *pkey);
  return *pkey;
}

}  // namespace acmd
