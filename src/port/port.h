// An InfiniBand port, and what its endpoints share: the SA, the memberships, probes, trust in paths, and a
// guess at the fabric's size.
#pragma once

#include <memory>
#include <string>

#include "interfaces/fabric.h"
#include "mcast/memberships.h"
#include "port/prober.h"
#include "port/sa_features.h"
#include "port/savings.h"
#include "port/traps.h"
#include "sa/client.h"
#include "setup/environment.h"
#include "status/views.h"
#include "trust/outage.h"
#include "trust/path_trust.h"

namespace acmd {

struct PortChange {
  bool went_down = false;
  bool came_up = false;
  bool new_sm = false;  // One that may have changed any path.
  bool rejoin = false;
};

class Port : private SaLink {
 public:
  // It starts out as down, whatever `info` says.
  Port(Environment& env, Fabric& fabric, const PortInfo& info);

  PortChange update(const PortInfo& info, PortEvent event);
  // Turns to the SA anew, with all the groups that there are by now.
  void rejoin();
  void apply_options();
  // Nothing more reaches the SA, or any destination.
  void disconnect();

  const PortInfo& info() const { return sa_.port(); }
  // When that was last read.
  TimePoint info_as_of() const { return info_as_of_; }
  SaClient& sa() { return sa_; }
  Outage& outage() { return outage_; }
  KnownFeatures& features() { return features_; }
  TrapSubscription& traps() { return traps_; }
  Memberships& memberships() { return memberships_; }
  Fabric& fabric() { return fabric_; }
  PathTrust& trust() { return trust_; }
  Prober& prober() { return prober_; }
  Savings& savings() { return savings_; }
  // A question depends on the SA's features. Asks for them again in the background, where that is due
  // and a hit has paid for it. `pressing`: at once, and now and then also with nothing saved.
  void renew_features(bool pressing = false);
  // Whether an endpoint may now ask the SA if it picks SLs at random. One speaks for all.
  bool take_sl_check();
  bool reaches_sa() const { return link_ != nullptr; }

  // The number of ports on the fabric, judged by the highest LID seen. A table shows only one partition.
  size_t fabric_size() const { return size_t{highest_lid_.value} >> info().lmc; }
  void saw_lid(Lid lid);
  // The SA or a peer's message has shown a port.
  void saw(const observed::Presence& presence);
  // The time over which to spread whatever all hosts do after one event.
  Duration spread() const;

  PortView view() const;

 private:
  void send(const PortInfo& port, Bytes message, Duration timeout) override;
  bool accept_reports() override { return link_ && link_->accept_reports(); }
  void open_link();
  void on_report(Bytes bytes);
  void log_change(const PortInfo& before, const PortChange& change);

  Environment& env_;
  Fabric& fabric_;
  std::unique_ptr<SaLink> link_;
  std::string error_;
  Backoff open_backoff_{200ms, 5min};
  Timer open_timer_;
  SaClient sa_;
  Outage outage_;
  KnownFeatures features_;
  TrapSubscription traps_;
  Memberships memberships_;
  PathTrust trust_;
  Prober prober_;
  Savings savings_;
  TimePoint info_as_of_;
  Lid highest_lid_;
  TimePoint next_sl_check_;
};

}  // namespace acmd
