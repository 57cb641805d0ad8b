// One partition on one port: its addresses, its peers and its caches.
#pragma once

#include <vector>

#include "names/endpoint_names.h"
#include "paths/endpoint_paths.h"
#include "port/port.h"

namespace acmd {

class Endpoint {
 public:
  Endpoint(HostNames& host, Port& port, PKey partition);

  // Follows the port, the options and the addresses. Returns whether it has abandoned what was under way.
  bool sync(unsigned number, std::vector<LocalAddress> addresses, const PortChange& change);
  void shut_down();

  EndpointId id() const { return {port_.info().id, partition_}; }
  unsigned number() const { return number_; }
  Port& port() const { return port_; }
  PKey pkey() const { return local_.pkey; }
  bool usable() const { return port_.info().active(); }
  EndpointNames& names() { return names_; }
  const Announcer& own() const { return names_.own(); }
  EndpointPaths& paths() { return paths_; }
  void count(ClientCounter counter) {
    counters_.add(counter);
    env_.stats.counters.add(counter);
  }

  EndpointView view() const;

 private:
  Environment& env_;
  Port& port_;
  PKey partition_;
  unsigned number_ = 0;
  LocalEnd local_;
  EndpointNames names_;
  EndpointPaths paths_;
  Counters<ClientCounter> counters_;
};

}  // namespace acmd
