#include "tests/sim/cluster/cluster.h"

#include <stdexcept>

namespace acmd::sim {

PortInfo adapter(std::string device, uint8_t number) {
  return {.id = {std::move(device), number}, .mtu = kMtu4096, .rate = kRate100, .pkeys = {kDefaultPKey}};
}

Cluster::Cluster(size_t hosts, const Layout& layout)
    : scheduler_(layout.seed), subnet_(scheduler_, layout.lmc), sa_(scheduler_, subnet_, layout.sa) {
  subnet_.qos = layout.qos;
  for (size_t number = 1; number <= hosts; ++number) {
    Host& host = hosts_.emplace_back(scheduler_, subnet_, sa_,
                                     ResolverConfig{.options = layout.options, .host_name = name(number)});
    host.add_port(adapter());
    host.add_ip(ip(number));
    host.plug();
    if (layout.prepare) layout.prepare(host, number);
    if (number <= layout.daemons) host.start();
  }
  settle();
  pass(1min);
  for (Host& host : hosts_) {
    if (host.running()) host.resolver().flush();
  }
  reset_counts();
}

void Cluster::settle() {
  if (!run_until(
          scheduler_, [this] { return idle(); }, 1h))
    throw std::runtime_error{"the cluster never settled"};
}

void Cluster::reset_counts() {
  sa_.load = {};
  subnet_.multicasts = 0;
  subnet_.unicasts = 0;
}

std::optional<PathRecord> Cluster::truth(size_t from, size_t to, const PathConstraints& constraints,
                                         PKey pkey) {
  return subnet_.path(host(from).port(), host(to).port(), {.pkey = pkey, .constraints = constraints});
}

}  // namespace acmd::sim
