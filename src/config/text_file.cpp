#include "config/text_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "config/words.h"

namespace acmd {
namespace {

constexpr size_t kTextBufferSize = 64 << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view kind_of_file(mode_t mode) {
  if (S_ISDIR(mode)) return "a directory";
  if (S_ISFIFO(mode)) return "a pipe";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

}  // namespace

TextFile::TextFile(TextSource source, uint64_t max_size)
    : source_(std::move(source)),
      max_size_(max_size),
      buffer_(kTextBufferSize),
      unread_(buffer_.data(), buffer_.data()) {
  if (!source_.text) {
    open();
  } else if (source_.text->size() > max_size_) {
    give_up_on_size();
  }
}

void TextFile::open() {
  // Merely opening a device can set it going, so look first. O_NONBLOCK covers a pipe put there in between.
  struct stat status {};
  if (stat(source_.name.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      return give_up(0, fmt::format("this is {}, not a regular file", kind_of_file(status.st_mode)));
    }
    if (static_cast<uint64_t>(status.st_size) > max_size_) return give_up_on_size();
    fd_ = Fd{::open(source_.name.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
  }
  if (!fd_) give_up(0, fmt::format("cannot open it: {}", std::strerror(errno)));
}

size_t TextFile::read_into(char* buffer, size_t size) {
  if (source_.text) {
    size = source_.text->copy(buffer, size);
    source_.text->remove_prefix(size);
    return size;
  }
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_.get(), buffer, size));
  if (count < 0) give_up(0, fmt::format("cannot read it: {}", std::strerror(errno)));
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

bool TextFile::refill() {
  const size_t kept = unread_.size();
  std::memmove(buffer_.data(), unread_.data(), kept);
  char* const fresh = buffer_.data() + kept;
  const std::string_view chunk{fresh, read_into(fresh, buffer_.size() - kept)};
  bytes_read_ += chunk.size();
  if (bytes_read_ > max_size_) give_up_on_size();
  if (chunk.find('\0') != std::string_view::npos) {
    give_up(
        0, "this is not plain text: it has zero bytes, as a compressed file or UTF-16 has. Save it as UTF-8");
  }

  size_t size = chunk.size();
  if (after_cr_ || chunk.find('\r') != std::string_view::npos) {
    size = 0;
    for (const char c : chunk) {
      if (c != '\n' || !after_cr_) fresh[size++] = c == '\r' ? '\n' : c;
      after_cr_ = c == '\r';
    }
  }
  unread_ = {buffer_.data(), kept + size};
  return !chunk.empty();
}

std::optional<std::string_view> TextFile::next_line() {
  while (!failed_) {
    const size_t end = unread_.find('\n');
    std::string_view line = unread_.substr(0, end);
    if (line.size() > kMaxLine) {
      give_up(line_number_ + 1, fmt::format("the line is longer than the limit of {} bytes", kMaxLine));
      break;
    }
    if (end == std::string_view::npos) {
      if (refill()) continue;
      if (failed_ || unread_.empty()) break;
      line = unread_;
    }
    unread_.remove_prefix(std::min(line.size() + 1, unread_.size()));
    ++line_number_;
    // Files that were joined with cat have a mark on later lines too.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    line = without_indentation(line);
    if (!line.empty() && line.front() != '#') return line;
  }
  return std::nullopt;
}

std::string TextFile::place() const { return Diagnostic{.file = source_.name, .line = line_number_}.place(); }

void TextFile::report_at(size_t line, Severity severity, std::string message, std::string_view suggestion) {
  Quota& quota = quotas_.at(static_cast<size_t>(severity));
  if (quota.reported == kMaxDiagnostics) {
    ++quota.left_out;
    return;
  }
  ++quota.reported;
  diagnostics_.push_back({severity, source_.name, line, std::move(message), std::string{suggestion}});
}

void TextFile::skip_line(std::string_view why) {
  report(Severity::warning, fmt::format("{}; the line is skipped", why));
}

void TextFile::ignore_rest(std::string_view word) {
  report(Severity::warning,
         fmt::format("the line is used, but not from {} on; a comment starts with '#'", in_quotes(word)));
}

void TextFile::give_up(size_t line, std::string message) {
  if (!std::exchange(failed_, true)) {
    diagnostics_.push_back({Severity::error, source_.name, line, std::move(message)});
  }
}

void TextFile::give_up_on_size() {
  give_up(0, fmt::format("the file is larger than the limit of {} MiB", max_size_ >> 20));
}

Diagnostics TextFile::take_diagnostics() {
  for (const Severity severity : {Severity::error, Severity::warning, Severity::info}) {
    const size_t count = std::exchange(quotas_.at(static_cast<size_t>(severity)).left_out, 0);
    if (count == 0) continue;
    diagnostics_.push_back({severity, source_.name, 0,
                            fmt::format("{} more {}{} not shown", count, severity_label(severity),
                                        count == 1 ? " is" : "s are")});
  }
  return std::move(diagnostics_);
}

}  // namespace acmd
