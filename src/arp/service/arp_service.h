// What the daemon does for ARP and neighbour discovery: the table's limits, and steering on each interface.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "arp/hint_feed.h"
#include "arp/steerer.h"
#include "config/options.h"
#include "control/call.h"
#include "control/metrics.h"
#include "host/resolver.h"
#include "io/event_loop.h"
#include "protocol/control.h"

namespace acmd {

class ArpService {
 public:
  // Each takes some 2 MB of the kernel's memory, and 100 bytes for a hint.
  static constexpr size_t kMaxInterfaces = 32;

  using FetchHints = std::function<Ticket(Guid port, PKey partition, arp::HintFeed::Done)>;

  ArpService(EventLoop& loop, Log& log, const Resolver& resolver, FetchHints fetch_hints,
             const Options& options);

  void configure(const Options& options);
  void set_interfaces(std::vector<IpoibLink> links, std::vector<InterfaceAddress> addresses);
  // From now on the kernel broadcasts as it does with no daemon.
  void stop();

  // The request arp_hints, by which the publisher gets what a port has overheard.
  void list_hints(ControlCall& call) const;
  void add_status(Json& status) const;
  void add_metrics(MetricsPage& page) const;
  void add_findings(std::vector<Finding>& findings) const;

 private:
  struct Interface {
    std::string_view state() const { return steerer ? name_of(steerer->state()) : "unavailable"; }
    Counters<arp::ArpCount> counts() const { return steerer ? steerer->counts() : Counters<arp::ArpCount>{}; }
    size_t hints() const { return filter ? filter->hint_count() : 0; }

    IpoibLink link;
    std::string error;  // Why it has no filter.
    std::unique_ptr<arp::Filter> filter;
    std::unique_ptr<arp::Steerer> steerer;
    std::unique_ptr<arp::HintFeed> feed;
  };

  void sync();
  void start_steering(Interface& interface);
  bool costs_the_sa(const IpoibLink& link) const;

  EventLoop& loop_;
  Log& log_;
  const Resolver& resolver_;
  FetchHints fetch_hints_;
  bool raise_limits_ = false;
  bool steering_ = false;
  bool observe_only_ = false;
  std::vector<std::string> map_option_;
  std::vector<IpoibLink> links_;
  std::vector<InterfaceAddress> addresses_;
  std::map<int, Interface> interfaces_;  // By index.
  Counters<arp::ArpCount> of_former_interfaces_;
};

}  // namespace acmd
