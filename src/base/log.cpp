#include "base/log.h"

#include <algorithm>
#include <string>
#include <utility>

namespace acmd {

void Log::emit(Topic topic, Severity severity, fmt::string_view format, fmt::format_args args) {
  std::string line = fmt::vformat(format, args);
  if (watched(severity)) watcher_(topic, severity, line);
  if (!logged(severity)) return;

  if (severity <= Severity::info) {
    Statement& statement = statements_[format.data()];
    const TimePoint now = scheduler_.now();
    const TimePoint paid_until = std::max(statement.paid_until, now) + kInterval;
    if (paid_until > now + kBurst * kInterval) {
      ++statement.left_out;
      return;
    }
    statement.paid_until = paid_until;
    if (const uint64_t left_out = std::exchange(statement.left_out, 0)) {
      line += fmt::format(" ({} similar lines were left out)", left_out);
    }
  }
  writer_(severity, line);
}

}  // namespace acmd
