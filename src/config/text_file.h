// The one place where the configuration's files are opened and cut into lines.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "config/diagnostic.h"

namespace acmd {

// Where a reader gets its text.
struct TextSource {
  static TextSource file(std::string path) { return {std::move(path), std::nullopt}; }
  // `name` stands for the file in messages. The text must outlive the reading.
  static TextSource memory(std::string name, std::string_view text) { return {std::move(name), text}; }

  std::string name;
  std::optional<std::string_view> text;
};

// Streams the lines of a file in constant memory, and gathers the diagnostics about them. A file that cannot
// be read, is not text or is past a limit gets an error, and its lines end there.
class TextFile {
 public:
  static constexpr size_t kMaxLine = 8192;
  // For each severity. One more says how many were left out.
  static constexpr size_t kMaxDiagnostics = 20;

  TextFile(TextSource source, uint64_t max_size);

  // The next line, good until the next call, with no line end, byte-order mark or indentation. Blank lines
  // and comment lines are passed over.
  std::optional<std::string_view> next_line();
  size_t line_number() const { return line_number_; }
  // "FILE:LINE" of the current line.
  std::string place() const;
  // Whether the lines ended before the file did.
  bool failed() const { return failed_; }

  // About the current line.
  void report(Severity severity, std::string message, std::string_view suggestion = {}) {
    report_at(line_number_, severity, std::move(message), suggestion);
  }
  void report_at(size_t line, Severity severity, std::string message, std::string_view suggestion = {});
  // Warnings that the current line is not used, or not from `word` on.
  void skip_line(std::string_view why);
  void ignore_rest(std::string_view word);
  // An error that ends the lines, and that no quota holds back.
  void give_up(size_t line, std::string message);
  Diagnostics take_diagnostics();

 private:
  struct Quota {
    size_t reported = 0;
    size_t left_out = 0;
  };

  void open();
  bool refill();
  size_t read_into(char* buffer, size_t size);
  void give_up_on_size();

  TextSource source_;
  uint64_t max_size_;
  Fd fd_;
  uint64_t bytes_read_ = 0;
  std::vector<char> buffer_;
  std::string_view unread_;  // Within buffer_. Its lines end in LF.
  bool after_cr_ = false;
  bool failed_ = false;
  size_t line_number_ = 0;
  Diagnostics diagnostics_;
  std::array<Quota, 3> quotas_;  // For errors, warnings and notes.
};

}  // namespace acmd
