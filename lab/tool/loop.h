// The hub's event loop. It can be run from inside a command, so that a command reads as a list of steps
// while traffic keeps flowing.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "tool/system.h"

namespace lab {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class Loop {
 public:
  using Timer = std::pair<Clock::time_point, uint64_t>;

  Loop();
  void watch(int fd, std::function<void()> ready);
  void watch_output(int fd, bool wanted);
  void forget(int fd);
  Timer after(Clock::duration delay, std::function<void()> action);
  void cancel(Timer timer) { timers_.erase(timer); }

  // Handles what is ready, waiting for something for at most `limit`.
  void step(Clock::duration limit);
  // False on time-out. Throws once `interrupted` is set.
  bool run_until(const std::function<bool()>& done, Clock::duration limit);

  bool interrupted = false;

 private:
  Fd epoll_;
  std::unordered_map<int, std::shared_ptr<std::function<void()>>> watched_;
  std::map<Timer, std::function<void()>> timers_;
  uint64_t timers_made_ = 0;
};

// A message socket that never blocks the hub. The loop keeps it alive until it closes.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Handler = std::function<void(Connection&, const Message&)>;

  static std::shared_ptr<Connection> start(Loop& loop, Fd socket, Handler on_message);
  Connection(Loop& loop, Fd socket) : loop_{loop}, socket_{std::move(socket)} {}

  void send(Op op, View first = {}, View second = {});
  void send_descriptor(int fd) { try_send(socket_.get(), Op::reply, {}, {}, fd); }
  void read_input();
  void close();
  bool is_open() const { return static_cast<bool>(socket_); }
  // Hands the following messages to another handler.
  void become(Handler on_message, std::function<void()> on_close);

 private:
  void write_backlog();

  Loop& loop_;
  Fd socket_;
  std::shared_ptr<Handler> on_message_;
  std::function<void()> on_close_;
  std::deque<std::pair<Op, Bytes>> backlog_;
};

// Starts a Connection for each client of `listener`, which the caller keeps open.
void accept_on(Loop& loop, int listener, const Connection::Handler& on_message);

}  // namespace lab
