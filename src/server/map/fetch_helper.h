// One location's acmd-fetch, and the requests that wait for it. The files may lie on storage that itself
// needs a path from this daemon, so only a process that can be killed touches them.
#pragma once

#include <sys/types.h>

#include <deque>
#include <string>
#include <vector>

#include "base/fd.h"
#include "interfaces/map_link.h"
#include "io/event_loop.h"
#include "map/format/fetch_protocol.h"

namespace acmd {

class FetchHelper {
 public:
  // Killed helpers that the kernel has not let go of yet. With so many, no other is started.
  static constexpr size_t kMaxStuck = 4;

  explicit FetchHelper(EventLoop& loop);
  FetchHelper(const FetchHelper&) = delete;
  FetchHelper& operator=(const FetchHelper&) = delete;
  ~FetchHelper() { stop(); }

  // Ends the process, and drops the requests without a call.
  void set_command(std::vector<std::string> words);
  // Starts the process, so that the first question need not wait for that. A failure shows at that question.
  void warm_up() { std::ignore = start(); }
  bool busy() const { return !requests_.empty(); }
  // Whether it has a request, and has not found the server silent on that.
  bool hears_server() const { return busy() && !server_silent_; }
  Ticket ask(map::FetchKind kind, Bytes body, Duration timeout, MapLink::Done done);

 private:
  struct Request {
    std::vector<uint8_t> message;
    Duration timeout;
    Callback<Result<std::vector<uint8_t>>> done;
  };

  Result<> start();
  void stop();
  void reap();
  void send_next();
  void receive();
  void finish(Result<std::vector<uint8_t>> outcome);

  EventLoop& loop_;
  std::vector<std::string> words_;
  pid_t pid_ = 0;
  std::vector<pid_t> killed_;
  Fd socket_;
  EventLoop::Watch watch_;
  std::deque<Request> requests_;  // The first is with the helper while the deadline runs.
  bool server_silent_ = false;
  std::optional<map::FetchHeader> header_;
  std::vector<uint8_t> received_;
  Timer send_timer_;
  Timer deadline_;
  Timer reap_timer_;
};

}  // namespace acmd
