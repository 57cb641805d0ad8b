#include "base/text.h"

#include <absl/strings/escaping.h>

namespace acmd {

std::string printable(std::string_view text) { return absl::CHexEscape({text.data(), text.size()}); }

std::string excerpt(std::string_view text) {
  constexpr size_t kLength = 80;
  return printable(text.substr(0, kLength)) + (text.size() > kLength ? "..." : "");
}

std::string human(Duration duration) {
  const double seconds = to_seconds(duration);
  if (duration < 1ms) return fmt::format("{:.0f} us", seconds * 1e6);
  if (duration < 10ms) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (duration < 1s) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (duration < 10s) return fmt::format("{:.1f} s", seconds);
  if (duration < 2min) return fmt::format("{:.0f} s", seconds);
  if (duration < 2h) return fmt::format("{:.0f} min", seconds / 60);
  if (duration < 48h) return fmt::format("{:.0f} h", seconds / 3600);
  return fmt::format("{:.0f} days", seconds / 86400);
}

}  // namespace acmd
