#include "tool/loop.h"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace lab {

Loop::Loop() : epoll_{check(epoll_create1(EPOLL_CLOEXEC), "make an event loop")} {}

void Loop::watch(int fd, std::function<void()> ready) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
  watched_[fd] = std::make_shared<std::function<void()>>(std::move(ready));
}

void Loop::watch_output(int fd, bool wanted) {
  epoll_event event{wanted ? EPOLLIN | EPOLLOUT : uint32_t{EPOLLIN}, {.fd = fd}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void Loop::forget(int fd) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  watched_.erase(fd);
}

Loop::Timer Loop::after(Clock::duration delay, std::function<void()> action) {
  return timers_.emplace(Timer{Clock::now() + delay, ++timers_made_}, std::move(action)).first->first;
}

void Loop::step(Clock::duration limit) {
  if (!timers_.empty()) limit = std::min(limit, timers_.begin()->first.first - Clock::now());
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(limit, Clock::duration{}));
  epoll_event events[256];
  const int count = epoll_wait(epoll_.get(), events, std::size(events), static_cast<int>(wait.count()));
  for (int i = 0; i < count; ++i) {
    const auto found = watched_.find(events[i].data.fd);
    if (found == watched_.end()) continue;
    const auto ready = found->second;  // It may forget itself.
    (*ready)();
  }
  while (!timers_.empty() && timers_.begin()->first.first <= Clock::now()) {
    timers_.extract(timers_.begin()).mapped()();
  }
}

bool Loop::run_until(const std::function<bool()>& done, Clock::duration limit) {
  const auto deadline = Clock::now() + limit;
  while (!done()) {
    if (interrupted) fail("interrupted");
    const auto left = deadline - Clock::now();
    if (left <= 0s) return false;
    step(left);
  }
  return true;
}

std::shared_ptr<Connection> Connection::start(Loop& loop, Fd socket, Handler on_message) {
  auto connection = std::make_shared<Connection>(loop, std::move(socket));
  connection->become(std::move(on_message), {});
  loop.watch(connection->socket_.get(), [connection] {
    connection->write_backlog();
    connection->read_input();
  });
  return connection;
}

void Connection::become(Handler on_message, std::function<void()> on_close) {
  on_message_ = std::make_shared<Handler>(std::move(on_message));
  on_close_ = std::move(on_close);
}

void Connection::send(Op op, View first, View second) {
  constexpr size_t kMaxBacklog = 65536;
  if (!socket_ || backlog_.size() >= kMaxBacklog) return;
  if (backlog_.empty()) {
    if (try_send(socket_.get(), op, first, second) != Io::again) return;
    loop_.watch_output(socket_.get(), true);
  }
  Bytes& body = backlog_.emplace_back(op, Bytes{first.begin(), first.end()}).second;
  body.insert(body.end(), second.begin(), second.end());
}

void Connection::write_backlog() {
  if (backlog_.empty()) return;
  for (; !backlog_.empty(); backlog_.pop_front()) {
    if (try_send(socket_.get(), backlog_.front().first, backlog_.front().second) == Io::again) return;
  }
  loop_.watch_output(socket_.get(), false);
}

void Connection::read_input() {
  constexpr int kBatch = 512;  // More than a socket holds, yet a flood cannot starve the others.
  const auto self = shared_from_this();
  Message message;
  for (int i = 0; i < kBatch && socket_; ++i) {
    const Io result = try_receive(socket_.get(), message);
    if (result == Io::again) return;
    if (result == Io::closed) return close();
    const auto handler = on_message_;
    (*handler)(*this, message);
  }
}

void Connection::close() {
  if (!socket_) return;
  const auto self = shared_from_this();
  loop_.forget(socket_.get());
  socket_.reset();
  backlog_.clear();
  if (const auto on_close = std::exchange(on_close_, {})) on_close();
}

void accept_on(Loop& loop, int listener, const Connection::Handler& on_message) {
  loop.watch(listener, [&loop, listener, on_message] {
    Fd client{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
    if (client) Connection::start(loop, std::move(client), on_message);
  });
}

}  // namespace lab
