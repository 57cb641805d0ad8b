#include "server/librdmacm/reader_probe.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>

#include "io/socket.h"
#include "server/librdmacm/connections.h"

namespace acmd {
namespace {

constexpr int kCallsPerTurn = 1024;

bool send_out_of_band(int connection) {
  return ::send(connection, "", 1, MSG_OOB | MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

// Unix sockets have had such bytes since Linux 5.15. At first a discarded one still counted as unread.
bool kernel_shows_discards() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  const Fd sender{ends[0]};
  const Fd reader{ends[1]};
  char byte = 0;
  return send_out_of_band(sender.get()) && has_unread_reply(sender.get()) &&
         ::recv(reader.get(), &byte, 1, MSG_DONTWAIT) < 0 && !has_unread_reply(sender.get());
}

}  // namespace

struct ReaderProbe::Call {
  Call(int of_poller, int on_connection, std::function<void()> then)
      : poller(of_poller), connection(on_connection), waiting(std::move(then)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { ::epoll_ctl(poller, EPOLL_CTL_DEL, connection, nullptr); }

  int poller;
  int connection;
  std::function<void()> waiting;
};

ReaderProbe::ReaderProbe(EventLoop& loop) {
  if (kernel_shows_discards()) poller_ = Fd{::epoll_create1(EPOLL_CLOEXEC)};
  if (poller_) watch_ = loop.watch(poller_.get(), [this](EventLoop::Ready) { on_ready(); });
}

bool ReaderProbe::works_on(int connection) const { return works() && local_port(connection) == 0; }

Ticket ReaderProbe::call(int connection, std::function<void()> waiting) {
  if (!works_on(connection) || !send_out_of_band(connection)) return {};
  const auto call = std::make_shared<Call>(poller_.get(), connection, std::move(waiting));
  epoll_event event{EPOLLOUT | EPOLLET, {.ptr = call.get()}};
  return ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, connection, &event) == 0 ? Ticket{call} : Ticket{};
}

// One event at a time: a callback may destroy the calls that further events point to.
void ReaderProbe::on_ready() const {
  epoll_event event{};
  for (int i = 0; i < kCallsPerTurn && ::epoll_wait(poller_.get(), &event, 1, 0) == 1; ++i) {
    Call& call = *static_cast<Call*>(event.data.ptr);
    if (call.waiting && !has_unread_reply(call.connection)) std::exchange(call.waiting, nullptr)();
  }
}

}  // namespace acmd
