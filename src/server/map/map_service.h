// Gives the resolver the fabric map that the options name, and reports on its use.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "config/options.h"
#include "control/metrics.h"
#include "host/resolver.h"
#include "protocol/control.h"
#include "server/map/fetch_helper.h"

namespace acmd {

class MapService final : private MapLink {
 public:
  MapService(EventLoop& loop, Resolver& resolver, const Options& options);
  ~MapService() override { resolver_.use_map(nullptr); }

  void configure(const Options& options);

  // These add nothing where no map is named.
  void add_status(Json& status) const;
  void add_metrics(MetricsPage& page) const;
  void add_findings(std::vector<Finding>& findings) const;

 private:
  const std::vector<std::string>& locations() const override { return locations_; }
  map::WallTime wall_now() const override { return map::wall_now(); }
  Ticket fetch_head(size_t location, PKey partition, Done done) override;
  Ticket fetch_version(size_t location, const map::Head& head, Done done) override;

  EventLoop& loop_;
  Resolver& resolver_;
  std::string program_;
  std::vector<std::string> locations_;
  std::string ca_file_;
  std::deque<FetchHelper> helpers_;  // By location. Spare ones stay, since they wait for what they killed.
};

}  // namespace acmd
