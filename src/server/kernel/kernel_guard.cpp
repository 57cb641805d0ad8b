#include "server/kernel/kernel_guard.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <thread>

#include "protocol/netlink.h"
#include "server/kernel/kernel_socket.h"

namespace acmd {

KernelGuard::KernelGuard() : alarm_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {}

bool KernelGuard::set_alarm(std::chrono::milliseconds delay) const {
  static_assert(kShortTimeout < 1s);
  const itimerspec setting{
      .it_value = {.tv_nsec = static_cast<long>(std::chrono::nanoseconds{delay}.count())}};
  itimerspec before{};
  ::timerfd_settime(alarm_, 0, &setting, &before);
  return before.it_value.tv_nsec != 0;
}

void KernelGuard::check_alarm() const {
  uint64_t expiries = 0;
  if (::read(alarm_, &expiries, sizeof expiries) > 0 && socket_ >= 0) {
    send_to_kernel(socket_, kernel::encode_timeout(kShortTimeout));
  }
}

void KernelGuard::release_requests() const {
  if (socket_ < 0) return;
  stop_listening_to_kernel(socket_);
  send_to_kernel(socket_, kernel::encode_timeout(kShortTimeout));
}

void KernelGuard::restore_timeout(TimePoint released) {
  if (socket_ < 0) return;
  // Any sooner, and the pending requests would get the longer time-out too.
  std::this_thread::sleep_for(released + kShortTimeout + kHeartbeat - Clock::now());
  send_to_kernel(socket_, kernel::encode_timeout(kDefaultTimeout));
  ::close(socket_.exchange(-1));
}

}  // namespace acmd
