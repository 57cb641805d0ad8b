// The words of a line, and what the files share in reading them.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/number.h"
#include "base/result.h"
#include "ib/address.h"

namespace acmd {

// Also drops the no-break spaces that come with text pasted from a web page.
std::string_view without_indentation(std::string_view text);
std::string_view trimmed(std::string_view text);
// Up to the first '#'.
std::string_view without_comment(std::string_view line);
// What stands between blanks, up to a word that starts with '#'.
std::vector<std::string_view> split_words(std::string_view line);
// Keeps empty parts.
std::vector<std::string_view> split_at(std::string_view text, char separator);
bool same_word(std::string_view a, std::string_view b);  // In any letter case.

// For a message: printable, in quotes, and cut short where it is long.
std::string in_quotes(std::string_view text);

// Digits only. Where ibacm reads a decimal number, it takes 0x10 for zero.
template <std::unsigned_integral T>
std::optional<T> parse_decimal(std::string_view text) {
  if (text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  return parse_number<T>(text);
}

// A host name or an IP address. Unlike Address::parse(), it takes no mistyped IP address for a name.
Result<Address> read_address(std::string_view word);
Result<PKey> read_pkey(std::string_view word);

}  // namespace acmd
