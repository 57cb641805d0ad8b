// One port's subscription to the SA's reports of ports that come and go. Each SM has to be asked anew.
#pragma once

#include "base/log.h"
#include "base/scheduler.h"
#include "sa/client.h"
#include "status/views.h"

namespace acmd {

class TrapSubscription {
 public:
  TrapSubscription(Scheduler& scheduler, Log& log, SaLink& link, SaClient& client);

  // There is a new SM, or the port is back: asks again, at some moment within `spread`.
  void start_over(Duration spread);
  // The port is down.
  void suspend();
  void want(bool wanted);

  Subscription state() const { return state_; }
  // Whether a subscription, or its end, still waits for the SA.
  bool under_way() const { return request_ || timer_.running(); }

 private:
  void subscribe(size_t trap);

  Scheduler& scheduler_;
  Log& log_;
  SaLink& link_;
  SaClient& client_;
  size_t next_ = 0;  // The trap to go on with after a failure.
  bool may_be_subscribed_ = false;
  bool wanted_ = false;
  Subscription state_ = Subscription::off;
  Backoff backoff_{1s, 60s};
  Timer timer_;
  Ticket request_;
};

}  // namespace acmd
