// A helper that serves a listening socket, and is started again where it ends or stops reading.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/log.h"
#include "io/stream.h"

namespace acmd {

class SupervisedHelper {
 public:
  struct Hooks {
    std::function<void()> on_start;               // For each new process, never from within the constructor.
    std::function<size_t(Bytes input)> on_input;  // As a Stream's.
  };

  // The program is looked for beside this one. The listener stays the caller's.
  SupervisedHelper(EventLoop& loop, Log& log, std::string program, int listener, Hooks hooks);
  SupervisedHelper(const SupervisedHelper&) = delete;
  SupervisedHelper& operator=(const SupervisedHelper&) = delete;
  ~SupervisedHelper() { stop(); }

  // Lost while there is no process.
  void write(Bytes bytes);

 private:
  void start();
  void stop();
  void restart(std::string_view why);

  EventLoop& loop_;
  Log& log_;
  std::string name_;
  std::string path_;
  int listener_;
  Hooks hooks_;
  pid_t pid_ = 0;
  std::optional<Stream> stream_;
  Timer start_timer_;
  Timer deaf_timer_;
};

}  // namespace acmd
