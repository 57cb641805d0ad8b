// An InfiniBand port, and what its endpoints share: the SA, the memberships, the horizons, and a guess at the
// fabric's size.
#pragma once

#include <memory>
#include <string>

#include "interfaces/fabric.h"
#include "mcast/memberships.h"
#include "port/horizons.h"
#include "port/outage.h"
#include "port/sa_features.h"
#include "port/traps.h"
#include "sa/client.h"
#include "setup/environment.h"
#include "status/views.h"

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
  // Nothing more reaches the SA.
  void disconnect() { link_.reset(); }

  const PortInfo& info() const { return sa_.port(); }
  SaClient& sa() { return sa_; }
  Outage& outage() { return outage_; }
  KnownFeatures& features() { return features_; }
  TrapSubscription& traps() { return traps_; }
  Memberships& memberships() { return memberships_; }
  Fabric& fabric() { return fabric_; }
  // A new SM, the link's return or a change of QoS: any path from before may have changed.
  Horizon horizon() const { return horizons_.of_port(); }
  PortHorizons& horizons() { return horizons_; }
  // When the SA last reported a port that has come.
  Horizon last_arrival() const { return last_arrival_; }
  bool reaches_sa() const { return link_ != nullptr; }

  // The number of ports on the fabric, judged by the highest LID seen. A table shows only one partition.
  size_t fabric_size() const { return size_t{highest_lid_.value} >> info().lmc; }
  void saw_lid(Lid lid);
  // A peer's message has shown its GID and LID.
  void saw_peer(Gid gid, Lid lid);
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
  PortHorizons horizons_;
  Horizon last_arrival_;
  Lid last_lid_;  // While it was active.
  Lid highest_lid_;
};

}  // namespace acmd
