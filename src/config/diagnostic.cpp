#include "config/diagnostic.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <numeric>

namespace acmd {
namespace {

// Letter case aside, how many characters must be added, dropped, replaced or swapped with their neighbour.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(static_cast<unsigned char>(a[i - 1])) ==
           absl::ascii_tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string Diagnostic::place() const {
  return line == 0 ? printable(file) : fmt::format("{}:{}", printable(file), line);
}

std::string Diagnostic::to_string() const {
  if (suggestion.empty()) return fmt::format("{}: {}", place(), message);
  return fmt::format("{}: {}; did you mean '{}'?", place(), message, suggestion);
}

std::string_view severity_label(Severity severity) {
  if (severity == Severity::error) return "error";
  return severity == Severity::warning ? "warning" : "note";
}

bool has_error(std::span<const Diagnostic> diagnostics) {
  return std::ranges::find(diagnostics, Severity::error, &Diagnostic::severity) != diagnostics.end();
}

std::string_view closest_name(std::string_view typed, std::span<const std::string_view> candidates) {
  std::string_view best;
  size_t to_beat = std::clamp<size_t>(typed.size() / 3, 1, 4) + 1;
  for (const std::string_view candidate : candidates) {
    if (typed.size() >= candidate.size() + to_beat) continue;
    if (const size_t distance = edit_distance(typed, candidate); distance < to_beat) {
      best = candidate;
      to_beat = distance;
    }
  }
  return best;
}

}  // namespace acmd
