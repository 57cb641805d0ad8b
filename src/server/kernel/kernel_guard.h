// Bounds what a daemon that hangs or dies can cost a request of the kernel.
//
// The kernel has one time-out for all path requests, after which it asks the SA itself. The daemon keeps it
// short, so the kernel's own timer is the guard, even where all our processes are frozen. Only while a
// request waits for a slow SA is it long. For that time the daemon keeps putting off an alarm, and if the
// alarm goes off or the daemon dies, the keeper makes the time-out short again. That also ends the requests
// which the daemon has read: ib_nl_handle_set_timeout() moves the deadlines of those that are pending.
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

  // Makes the alarm, which is never closed while the daemon lives: the keeper waits on it.
  KernelGuard();
  // Readable once it has gone off. Negative where it could not be made.
  int alarm() const { return alarm_; }
  // The netlink socket, or a negative number while the daemon does not serve the kernel.
  int socket() const { return socket_; }

  // For the daemon.
  void set_socket(int socket) { socket_ = socket; }
  // Returns whether it was set, and had not gone off.
  bool put_off_alarm() const { return set_alarm(kShortTimeout); }
  void stop_alarm() const { set_alarm({}); }

  // For the keeper. This does nothing unless the alarm has gone off.
  void check_alarm() const;
  // After the daemon's death. New requests go to the SA at once, and pending ones within the short time-out.
  void release_requests() const;
  // Waits until those have gone, restores the kernel's default, and closes the socket.
  void restore_timeout(TimePoint released);

 private:
  bool set_alarm(std::chrono::milliseconds delay) const;

  int alarm_;
  std::atomic<int> socket_ = -1;
};

}  // namespace acmd
