// What a reader has to say about a file.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"

namespace acmd {

struct Diagnostic {
  // "FILE:LINE", or "FILE" for the file as a whole.
  std::string place() const;
  // "FILE:LINE: unknown option 'retrys' is ignored; did you mean 'retries'?". It leaves out the severity,
  // and is printable.
  std::string to_string() const;
  bool operator==(const Diagnostic&) const = default;

  // An error means that the file must not be used, a warning that a part of it is not, or is likely to do
  // harm, and info that it may not be what was meant.
  Severity severity = Severity::error;
  std::string file;
  size_t line = 0;  // From 1. Zero for the file as a whole.
  std::string message;
  std::string suggestion;  // The name that was probably meant; usually empty.
};

using Diagnostics = std::vector<Diagnostic>;

// "error", "warning" or "note".
std::string_view severity_label(Severity severity);
bool has_error(std::span<const Diagnostic> diagnostics);

// What was read from a file. Use the value only where ok().
template <class T>
struct Parsed {
  bool ok() const { return !has_error(diagnostics); }

  T value;
  Diagnostics diagnostics;
};

// The candidate that `typed` is most likely a slip for, or nothing where none is close.
std::string_view closest_name(std::string_view typed, std::span<const std::string_view> candidates);

}  // namespace acmd
