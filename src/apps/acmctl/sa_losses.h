// How many requests get no answer from the SA. SaClient hides that, since it sends them again.
#pragma once

#include <bitset>
#include <functional>

#include "base/scheduler.h"
#include "interfaces/sa_link.h"

namespace acmd {

class SaLosses {
 public:
  explicit SaLosses(Scheduler& scheduler) : stragglers_(scheduler, [this] { go_on(); }) {}

  // At most twice.
  void send_burst(SaLink& link, const PortInfo& port);
  // False where it answers none of these requests.
  bool receive(Bytes message);
  // Call it once a later request has had its answer, so that a slow SA does not pass for one that loses
  // requests. It may call `next` from within.
  void await_stragglers(std::function<void()> next);

  size_t sent() const { return sent_; }
  size_t lost() const { return sent_ - answered_.count(); }

 private:
  // The kernel's MAD layer queues what exceeds 16.
  static constexpr size_t kBurst = 12;

  void go_on();

  size_t sent_ = 0;
  std::bitset<2 * kBurst> answered_;
  std::function<void()> next_;
  Timer stragglers_;
};

}  // namespace acmd
