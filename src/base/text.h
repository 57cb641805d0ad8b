// Text for people.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>
#include <string_view>

#include "base/time.h"

namespace acmd {

// Escapes all but printable ASCII, so that a name from a user or a peer stays text wherever it is shown.
std::string printable(std::string_view text);
// The start of a text, printable: enough for a message to say which text it means.
std::string excerpt(std::string_view text);

// "850 us", "1.2 ms", "3.0 s", "12 min", "5 h".
std::string human(Duration duration);

// Any of our types with a to_string() member can be given to fmt.
template <class T>
concept Describable = requires(const T& value) {
  { value.to_string() } -> std::same_as<std::string>;
};

}  // namespace acmd

template <acmd::Describable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.to_string(), context);
  }
};
