#include "server/kernel/kernel_guard.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <thread>

#include "protocol/netlink.h"
#include "server/kernel/kernel_socket.h"

namespace acmd {

KernelGuard::KernelGuard()
    : alarm_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      events_(::epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event event{EPOLLIN, {.fd = alarm_}};
  if (::epoll_ctl(events_, EPOLL_CTL_ADD, alarm_, &event) != 0) events_ = -1;
}

void KernelGuard::set_alarm(std::chrono::milliseconds delay) const {
  static_assert(kShortTimeout < 1s);
  const itimerspec setting{
      .it_value = {.tv_nsec = static_cast<long>(std::chrono::nanoseconds{delay}.count())}};
  ::timerfd_settime(alarm_, 0, &setting, nullptr);
}

void KernelGuard::put_off_alarm() {
  end_doubt();
  set_alarm(kShortTimeout);
}

void KernelGuard::stand_down(bool timer_in_doubt) {
  if (!timer_in_doubt) return set_alarm({});
  timer_in_doubt_ = true;
}

bool KernelGuard::end_doubt() {
  if (!timer_in_doubt_) return false;
  timer_in_doubt_ = false;
  set_alarm({});
  ::epoll_ctl(events_, EPOLL_CTL_DEL, socket_, nullptr);
  return true;
}

// The kernel ignores a time-out that it already has.
void KernelGuard::reset_timer() const {
  send_to_kernel(socket_, kernel::encode_timeout(kShortTimeout + 1ms));
  send_to_kernel(socket_, kernel::encode_timeout(kShortTimeout));
}

void KernelGuard::on_events() {
  epoll_event event{};
  if (::epoll_wait(events_, &event, 1, 0) != 1) return;
  if (event.data.fd != alarm_) {
    reset_timer();
    // Each reset puts off a timer that is due by a tick, and on older kernels it brings an acknowledgement.
    return std::this_thread::sleep_for(kHeartbeat);
  }
  uint64_t expiries = 0;
  if (::read(alarm_, &expiries, sizeof expiries) <= 0 || socket_ < 0) return;
  send_to_kernel(socket_, kernel::encode_timeout(kShortTimeout));
  // The keeper never reads the socket, so it is woken only by what is new.
  event = {EPOLLIN | EPOLLET, {.fd = socket_}};
  ::epoll_ctl(events_, EPOLL_CTL_ADD, socket_, &event);
  timer_in_doubt_ = true;
}

void KernelGuard::release_requests() const {
  if (socket_ < 0) return;
  stop_listening_to_kernel(socket_);
  reset_timer();
}

void KernelGuard::restore_timeout(TimePoint released) {
  if (socket_ < 0) return;
  // Any sooner, and the pending requests would get the longer time-out too.
  std::this_thread::sleep_for(released + kShortTimeout + kHeartbeat - Clock::now());
  send_to_kernel(socket_, kernel::encode_timeout(kDefaultTimeout));
  ::close(socket_.exchange(-1));
}

}  // namespace acmd
