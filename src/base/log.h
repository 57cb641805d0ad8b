// What the daemon has to say: lines for the log, and events for whoever is watching.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "base/pacer.h"
#include "base/requester.h"
#include "base/scheduler.h"
#include "base/text.h"

namespace acmd {

// log_level 0 writes everything down to info, 1 adds verbose, and 2 adds debug.
enum class Severity : uint8_t { error, warning, info, verbose, debug };

// What a line is about, for a watcher that picks among them.
enum class Topic : uint8_t { miss, failure, fabric, daemon };

// A line that tells of a user's question, process or group has an owner, and no other user may watch it.
// Lines about misses and failures, and all verbose ones, belong to the daemon unless they name another owner.
struct LogSubject {
  LogSubject(Topic about, std::optional<Requester> whose = std::nullopt) : topic(about), owner(whose) {}

  Topic topic;
  std::optional<Requester> owner;
};

class Log {
 public:
  using Writer = std::function<void(Severity, std::string_view line)>;
  using Watcher = std::function<void(const LogSubject&, Severity, std::string_view line)>;

  // One statement may write this many lines in a row, and then one for each interval. The next line that
  // it writes says how many were left out. Verbose and debug lines are asked for, and have no limit.
  static constexpr int kBurst = 20;
  static constexpr Duration kInterval = 30s;

  Log(const Scheduler& scheduler, Writer writer) : scheduler_(scheduler), writer_(std::move(writer)) {}

  int level() const { return level_; }
  void set_level(int level) { level_ = level; }
  // The watcher gets every line but debug ones, whatever the level and with no limit. Empty for none.
  void set_watcher(Watcher watcher) { watcher_ = std::move(watcher); }
  // The recorder gets the lines down to info that are written. Empty for none.
  void set_recorder(Watcher recorder) { recorder_ = std::move(recorder); }

  // Formats nothing where nobody would read it. Text from users and peers must go through printable().
  template <class... Args>
  void write(LogSubject subject, Severity severity, fmt::format_string<const Args&...> format,
             const Args&... args) {
    if (logged(severity) || watched(severity))
      emit(subject, severity, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void error(LogSubject subject, fmt::format_string<const Args&...> format, const Args&... args) {
    write(subject, Severity::error, format, args...);
  }
  template <class... Args>
  void warning(LogSubject subject, fmt::format_string<const Args&...> format, const Args&... args) {
    write(subject, Severity::warning, format, args...);
  }
  template <class... Args>
  void info(LogSubject subject, fmt::format_string<const Args&...> format, const Args&... args) {
    write(subject, Severity::info, format, args...);
  }
  template <class... Args>
  void verbose(LogSubject subject, fmt::format_string<const Args&...> format, const Args&... args) {
    write(subject, Severity::verbose, format, args...);
  }
  template <class... Args>
  void debug(LogSubject subject, fmt::format_string<const Args&...> format, const Args&... args) {
    write(subject, Severity::debug, format, args...);
  }

 private:
  struct Statement {
    Pacer pacer;
    uint64_t left_out = 0;
  };

  bool logged(Severity severity) const {
    return static_cast<int>(severity) <= static_cast<int>(Severity::info) + level_;
  }
  bool watched(Severity severity) const { return watcher_ && severity != Severity::debug; }
  void emit(LogSubject subject, Severity severity, fmt::string_view format, fmt::format_args args);

  const Scheduler& scheduler_;
  Writer writer_;
  Watcher watcher_;
  Watcher recorder_;
  int level_ = 0;
  std::map<const char*, Statement> statements_;  // By the address of the format string.
};

}  // namespace acmd
