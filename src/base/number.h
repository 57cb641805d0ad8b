// Whole numbers as people write them. Anything left over, a sign or an overflow is a failure.
#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace acmd {

// In `base`, or hexadecimal after 0x. A leading zero does not mean octal.
template <std::unsigned_integral T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  if (text.starts_with("0x") || text.starts_with("0X")) {
    text.remove_prefix(2);
    base = 16;
  }
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace acmd
