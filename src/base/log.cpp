#include "base/log.h"

#include <string>
#include <utility>

namespace acmd {

void Log::emit(LogSubject subject, Severity severity, fmt::string_view format, fmt::format_args args) {
  std::string line = fmt::vformat(format, args);
  if (subject.topic == Topic::miss || subject.topic == Topic::failure || severity > Severity::info)
    subject.owner = subject.owner.value_or(Requester::daemon());
  if (watched(severity)) watcher_(subject, severity, line);
  if (!logged(severity)) return;

  if (severity <= Severity::info) {
    Statement& statement = statements_[format.data()];
    constexpr Pace kPace{kBurst, kInterval};
    if (statement.pacer.delay(kPace, scheduler_.now()) > Duration::zero()) {
      ++statement.left_out;
      return;
    }
    statement.pacer.count(kPace, scheduler_.now());
    if (const uint64_t left_out = std::exchange(statement.left_out, 0)) {
      line += fmt::format(" ({} similar lines were left out)", left_out);
    }
    if (recorder_) recorder_(subject, severity, line);
  }
  writer_(severity, line);
}

}  // namespace acmd
