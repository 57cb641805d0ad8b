// Tells the other hosts of an interface's addresses. That gives them hints, and it is needed for correctness:
// any ARP broadcast of a host mends the others' old entries for it, and steering takes those broadcasts away.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "arp/filter.h"
#include "base/scheduler.h"
#include "interfaces/ip_stack.h"

namespace acmd::arp {

class ArpAnnouncer {
 public:
  static constexpr size_t kMaxAddresses = 1024;
  // Hosts often start together.
  static constexpr Duration kSpread = 1s;
  // As in RFC 5227, there is a second one: the SA grants a join before the switches forward for it.
  static constexpr Duration kRepeatAfter = 2s;
  static constexpr Duration kFirstQuiet = 1min;
  static constexpr Duration kLongestQuiet = 1h;

  // `on_sent` is called from a timer.
  ArpAnnouncer(Scheduler& scheduler, Filter& filter, std::function<void()> on_sent);

  // A new address is announced, and with a new link address all are. Only the first kMaxAddresses count.
  void update(const IpoibLink& link, std::span<const InterfaceAddress> addresses);
  // The asker had no hint, so others that started after this host have none either.
  void on_asked(const Address& own);

  // Whether some address has not been announced once since it changed.
  bool behind() const;
  uint64_t sent() const { return sent_; }

 private:
  static constexpr int kTimes = 2;

  struct Own {
    Address address;
    int left = 0;
    TimePoint due;
    Backoff quiet{kFirstQuiet, kLongestQuiet};
  };

  void send_due();
  void schedule(Duration at_least = {});

  Scheduler& scheduler_;
  Filter& filter_;
  std::function<void()> on_sent_;
  IpoibLink link_;
  std::vector<Own> own_;
  uint64_t sent_ = 0;
  Timer timer_{scheduler_, [this] { send_due(); }};
};

}  // namespace acmd::arp
