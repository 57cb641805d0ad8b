// Gives the resolver the fabric map that the options name, or that it finds, and reports on its use.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "config/options.h"
#include "control/metrics.h"
#include "fabric/umad_offers.h"
#include "host/resolver.h"
#include "protocol/control.h"
#include "server/map/fetch_helper.h"

namespace acmd {

class MapService final : private MapLink {
 public:
  using MapLink::Done;

  MapService(EventLoop& loop, Resolver& resolver, const Options& options);
  ~MapService() override { resolver_.use_map(nullptr); }

  void configure(const Options& options);
  // Gives the partition's file of hints. With an empty ticket, no publisher is known yet.
  Ticket fetch_hints(Guid port, PKey partition, Done done);

  // These add nothing where no map is named or found.
  void add_status(Json& status) const;
  void add_metrics(MetricsPage& page) const;
  void add_findings(std::vector<Finding>& findings) const;

 private:
  struct Fetcher {
    explicit Fetcher(EventLoop& loop) : helper(loop) {}

    std::string base;  // Empty for a spare.
    TimePoint used;
    FetchHelper helper;
  };

  const MapSetting& setting() const override { return setting_; }
  map::WallTime wall_now() const override { return map::wall_now(); }
  Ticket ask_for_offer(const PortId& port, const OfferRequest& request, OfferDone done) override;
  void prepare(const std::string& base) override;
  bool hears_server(const std::string& base) override {
    return !base.starts_with('/') && helper_for(base).hears_server();
  }
  Ticket fetch_head(const MapLocation& location, PKey partition, Done done) override;
  Ticket fetch_version(const MapLocation& location, const map::Head& head, Done done) override;

  FetchHelper& helper_for(const std::string& base);
  std::vector<MapView> views() const;

  EventLoop& loop_;
  Resolver& resolver_;
  OfferAskers offers_{loop_};
  std::string program_;
  std::optional<std::vector<std::string>> words_;  // Of the option.
  MapSetting setting_;
  std::string ca_file_;
  std::deque<Fetcher> fetchers_;  // Spare ones stay, since they wait for what they killed.
};

}  // namespace acmd
