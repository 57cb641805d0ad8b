#include "resolve/endpoint.h"

#include <utility>

namespace acmd {

Endpoint::Endpoint(HostNames& host, Port& port, PKey partition)
    : env_(host.env),
      port_(port),
      partition_(partition.full()),
      names_(host, port, partition,
             [this](const PeerSender& peer, const MemberRecord* group, TimePoint as_of) {
               port_.saw({{peer.gid, peer.lid, partition_}, env_.now(), /*hearsay=*/true});
               if (group != nullptr && env_.options.route_prot == RouteProtocol::acm)
                 paths_.sources.groups.hear(peer.gid, peer.lid, group->mgid, as_of);
             }),
      paths_(env_, port, local_, host.quota, [this](Gid mgid) {
        return names_.channel().best_common({&mgid, 1});
      }) {}

bool Endpoint::sync(unsigned number, std::vector<LocalAddress> addresses, const PortChange& change) {
  number_ = number;
  const PortInfo& port = port_.info();
  const LocalEnd before = local_;
  if (const auto index = port.pkey_index(partition_); index && port.active()) {
    local_ = {port.gid, port.lid, port.lmc, port.pkeys[*index]};
  }

  const bool abandons = change.went_down || local_ != before;
  if (abandons) paths_.abandon();
  if (local_ != before) paths_.sources.follow_source(before);
  if (env_.options.route_prot != RouteProtocol::acm) paths_.sources.groups.clear();

  names_.sync(std::move(addresses), change, local_ != before);
  return abandons;
}

void Endpoint::shut_down() {
  paths_.abandon();
  names_.shut_down();
}

EndpointView Endpoint::view() const {
  return {.number = number_,
          .id = id(),
          .device_guid = port_.info().device_guid,
          .device_ports = port_.info().device_ports,
          .pkey = pkey(),
          .usable = usable(),
          .error = names_.channel().error(),
          .addresses = names_.own().addresses(),
          .groups = names_.channel().view(),
          .cached_addresses = names_.addresses().known().size(),
          .cached_paths = paths_.sources.size(),
          .pending = names_.addresses().pending() + paths_.queries.size(),
          .counters = counters_};
}

}  // namespace acmd
