#include "server/daemon/log_file.h"

#include <fcntl.h>
#include <poll.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <mutex>
#include <variant>

#include "io/files.h"
#include "io/thread.h"

namespace acmd {
namespace {

struct SeverityStyle {
  int priority;
  std::string_view label;
};
constexpr std::array<SeverityStyle, 5> kSeverityStyles{{{LOG_ERR, "error: "},
                                                        {LOG_WARNING, "warning: "},
                                                        {LOG_INFO, ""},
                                                        {LOG_INFO, ""},
                                                        {LOG_DEBUG, "debug: "}}};

struct LogLine {
  size_t memory() const { return sizeof *this + text.size(); }

  Severity severity;
  std::string text;
  bool echo = false;
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

struct LogOpening {
  std::string target;
  bool echo = false;
};

std::string local_time_text(std::chrono::system_clock::time_point time) {
  const time_t seconds = std::chrono::system_clock::to_time_t(time);
  tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", ::localtime_r(&seconds, &local));
  return fmt::format("{}.{:03}", text.data(), time.time_since_epoch() / 1ms % 1000);
}

bool names_stream(const std::string& target, const std::string& stream) {
  return ::strcasecmp(target.c_str(), stream.c_str()) == 0 || target == "/dev/" + stream;
}

// Returns how much was written before a failure.
size_t write_patiently(int fd, std::string_view text) {
  size_t done = 0;
  while (done < text.size()) {
    const ssize_t written = ::write(fd, text.data() + done, text.size() - done);
    if (written > 0) {
      done += static_cast<size_t>(written);
    } else if (pollfd room{fd, POLLOUT, 0}; written == 0 || errno != EAGAIN || ::poll(&room, 1, -1) < 0) {
      break;
    }
  }
  return done;
}

// Any of its calls may block.
class LogDestination {
 public:
  // The other thread may change the environment later on.
  LogDestination() {
    ::tzset();
    if (const char* const journal = std::getenv("JOURNAL_STREAM")) journal_stream_ = journal;
    use(STDERR_FILENO, {});
  }

  Result<> open(const std::string& target) {
    if (names_stream(target, "stdout")) {
      use(STDOUT_FILENO, {});
    } else if (names_stream(target, "stderr")) {
      use(STDERR_FILENO, {});
    } else {
      auto file = open_for_writing(target, O_WRONLY | O_APPEND, 0644);
      if (!file) return tl::unexpected(file.error());
      const int fd = file->get();
      use(fd, std::move(*file));
    }
    return {};
  }

  bool write(const LogLine& line) {
    const SeverityStyle& style = kSeverityStyles[static_cast<size_t>(line.severity)];
    if (line.echo && line.severity <= Severity::warning && is_file_) {
      write_patiently(STDERR_FILENO, fmt::format("acmd: {}{}\n", style.label, line.text));
    }
    std::string text = journal_
                           ? fmt::format("<{}>{}\n", style.priority, line.text)
                           : fmt::format("{} {}{}\n", local_time_text(line.time), style.label, line.text);
    if (cut_short_) text.insert(0, 1, '\n');
    const size_t written = write_patiently(fd_, text);
    if (written != 0) cut_short_ = text[written - 1] != '\n';
    return written == text.size();
  }

  // Any thread may ask this.
  bool is_file() const { return is_file_; }

 private:
  void use(int fd, Fd file) {
    fd_ = fd;
    file_ = std::move(file);
    is_file_ = static_cast<bool>(file_);
    struct stat status {};
    journal_ = !is_file_ && ::fstat(fd, &status) == 0 &&
               fmt::format("{}:{}", status.st_dev, status.st_ino) == journal_stream_;
    cut_short_ = false;
  }

  std::string journal_stream_;
  Fd file_;
  int fd_ = -1;
  std::atomic<bool> is_file_ = false;
  bool journal_ = false;
  bool cut_short_ = false;  // The last line has no end.
};

}  // namespace

class LogFile::Writer {
 public:
  void add(LogLine line) {
    const std::lock_guard lock{mutex_};
    if (backlog_size_ >= kMaxBacklog) return lose(LogDrop::backlog_full);
    backlog_size_ += line.memory();
    backlog_.emplace_back(std::move(line));
    changed_.notify_all();
  }

  // It is never lost, and takes the place of one that it would follow at once. So the backlog stays bounded.
  void add(LogOpening opening) {
    const std::lock_guard lock{mutex_};
    if (!backlog_.empty() && std::holds_alternative<LogOpening>(backlog_.back())) backlog_.pop_back();
    backlog_.emplace_back(std::move(opening));
    changed_.notify_all();
  }

  bool flush() {
    std::unique_lock lock{mutex_};
    return changed_.wait_for(lock, kFlushTimeout, [this] { return backlog_.empty() && !busy_; });
  }

  void end() {
    const std::lock_guard lock{mutex_};
    ended_ = true;
    changed_.notify_all();
  }

  Counters<LogDrop> drops() {
    const std::lock_guard lock{mutex_};
    return drops_;
  }

  bool is_file() const { return destination_.is_file(); }

  void run() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [this] { return ended_ || !backlog_.empty(); });
      if (ended_) return;
      busy_ = true;
      const bool written = take_step(lock);
      if (!written) lose(LogDrop::write_failed);
      if (written && backlog_.empty() && untold_losses_ != 0) tell_losses(lock);
      busy_ = false;
      changed_.notify_all();
    }
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void lose(LogDrop why) {
    drops_.add(why);
    ++untold_losses_;
  }

  bool take_step(Lock& lock) {
    const auto step = std::move(backlog_.front());
    backlog_.pop_front();
    const auto* const line = std::get_if<LogLine>(&step);
    if (line != nullptr) backlog_size_ -= line->memory();
    lock.unlock();
    const bool written = line != nullptr ? destination_.write(*line) : open(std::get<LogOpening>(step));
    lock.lock();
    return written;
  }

  // False where it has a complaint, and cannot write that.
  bool open(const LogOpening& opening) {
    const auto opened = destination_.open(opening.target);
    return opened || destination_.write({Severity::warning,
                                         fmt::format("the log goes to {}: {}",
                                                     is_file() ? "the same file as before" : "standard error",
                                                     opened.error()),
                                         opening.echo});
  }

  void tell_losses(Lock& lock) {
    const uint64_t losses = untold_losses_;
    lock.unlock();
    const bool told =
        destination_.write({Severity::warning, fmt::format("{} lines of the log were lost", losses)});
    lock.lock();
    if (told) untold_losses_ -= losses;
  }

  LogDestination destination_;  // Used without the lock, which nobody holds while waiting for anything else.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::variant<LogLine, LogOpening>> backlog_;
  size_t backlog_size_ = 0;
  bool busy_ = false;
  bool ended_ = false;
  Counters<LogDrop> drops_;
  uint64_t untold_losses_ = 0;
};

// The thread takes no signal, so a broken pipe or a file at its size limit is only an error of write().
LogFile::LogFile()
    : writer_(std::make_shared<Writer>()), thread_(start_thread([writer = writer_] { writer->run(); })) {}

LogFile::~LogFile() {
  const bool flushed = flush();
  writer_->end();
  flushed ? thread_.join() : thread_.detach();
}

void LogFile::open(std::string target) { writer_->add(LogOpening{std::move(target), echo_}); }

void LogFile::write(Severity severity, std::string_view line) {
  writer_->add(LogLine{severity, std::string{line}, echo_});
}

bool LogFile::flush() { return writer_->flush(); }

bool LogFile::is_file() const { return writer_->is_file(); }

Counters<LogDrop> LogFile::drops() const { return writer_->drops(); }

}  // namespace acmd
