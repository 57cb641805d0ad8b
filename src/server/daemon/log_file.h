// Where the log's lines go, and what they look like there. A thread of its own opens, writes and closes the
// destination, since a pipe, the journal or a file system may block any of these for ever.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "base/counters.h"
#include "base/log.h"

namespace acmd {

enum class LogDrop : uint8_t { backlog_full, write_failed };
constexpr auto names(LogDrop) {
  return std::to_array<std::string_view>({"log_backlog_full", "log_write_failed"});
}

// It starts with standard error. Only flush() and the destructor wait.
class LogFile {
 public:
  // Lines that find this much waiting are lost.
  static constexpr size_t kMaxBacklog = 1 << 20;
  static constexpr Duration kFlushTimeout = 1s;

  LogFile();
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  // Flushes.
  ~LogFile();

  // "stdout", "stderr" or a file, which is appended to. After a failure the log goes where it went before,
  // and says so there.
  void open(std::string target);
  void write(Severity severity, std::string_view line);
  // Until this is called, warnings and errors that go to a file show on standard error too: whoever starts
  // the daemon should not have to look for its complaints.
  void stop_echoing() { echo_ = false; }
  // Waits until all that was asked so far is done, for at most kFlushPatience. Returns whether it is.
  bool flush();

  // As far as the thread has got.
  bool is_file() const;
  Counters<LogDrop> drops() const;

 private:
  class Writer;

  std::shared_ptr<Writer> writer_;  // A thread that is stuck keeps it.
  std::thread thread_;
  bool echo_ = true;
};

}  // namespace acmd
