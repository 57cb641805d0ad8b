// Bounds what a daemon that hangs or dies can cost a request of the kernel.
//
// The kernel has one time-out for all path requests, after which it asks the SA itself. The daemon keeps it
// short, so the kernel's own timer is the guard, and needs none of our processes. Only while a
// request waits for a slow SA is it long. For that time the daemon keeps putting off an alarm, and if the
// alarm goes off or the daemon dies, the keeper makes the time-out short again. That also ends the requests
// which the daemon has read: ib_nl_handle_set_timeout() moves the deadlines of those that are pending.
//
// The kernel also has one timer for all requests, which a new time-out moves only while one is pending. It
// does not tell us of a request that its caller has cancelled, so none may be pending when the time-out is
// made short. The timer then still runs for up to two minutes, and the next request would wait for it. Such a
// timer is in doubt until the daemon sees that request and resets it. In case the daemon hangs first, the
// alarm is left to go off, and from then on the keeper resets the timer as requests come.
#pragma once

#include <atomic>
#include <chrono>

#include "base/time.h"

namespace acmd {

// It lies in memory that the daemon and the keeper share, as they share their descriptors.
class KernelGuard {
 public:
  static constexpr std::chrono::milliseconds kShortTimeout = 200ms;
  static constexpr std::chrono::milliseconds kLongTimeout = 12s;
  // IB_SA_LOCAL_SVC_TIMEOUT_DEFAULT. The kernel does not tell what it was before.
  static constexpr std::chrono::milliseconds kDefaultTimeout = 2s;
  // How long a request is open before the time-out is lengthened, and how often the alarm is put off.
  static constexpr Duration kHeartbeat = 50ms;

  // Makes descriptors that are never closed while the daemon lives: the keeper waits on them.
  KernelGuard();

  // Readable where the keeper has to act. Negative where it could not be made.
  int events() const { return events_; }
  // The netlink socket, or a negative number while the daemon does not serve the kernel.
  int socket() const { return socket_; }

  // For the daemon.
  // The last daemon may have left the timer in doubt.
  void set_socket(int socket) {
    end_doubt();
    socket_ = socket;
    timer_in_doubt_ = true;
  }
  // The time-out is long.
  void put_off_alarm();
  // It is short again. With `timer_in_doubt`, the kernel may have had no request pending.
  void stand_down(bool timer_in_doubt);
  // Call it for each path request while the time-out is short.
  void on_request() {
    if (end_doubt()) reset_timer();
  }

  // For the keeper. This does nothing unless events() is readable.
  void on_events();
  // After the daemon's death. New requests go to the SA at once, and pending ones within the short time-out.
  void release_requests() const;
  // Waits until those have gone, restores the kernel's default, and closes the socket.
  void restore_timeout(TimePoint released);

 private:
  void set_alarm(std::chrono::milliseconds delay) const;
  // Returns whether the timer was in doubt.
  bool end_doubt();
  void reset_timer() const;

  int alarm_;
  int events_;
  std::atomic<bool> timer_in_doubt_ = false;
  std::atomic<int> socket_ = -1;
};

}  // namespace acmd
