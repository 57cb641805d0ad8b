#include "resolve/endpoint.h"

#include <algorithm>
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
                 group_paths_.hear(peer.gid, peer.lid, group->mgid, as_of);
             }),
      paths_(env_, port, host.quota),
      group_paths_(env_, port, [this](Gid mgid) {
        return names_.channel().best_common({&mgid, 1});
      }) {}

bool Endpoint::sync(unsigned number, std::vector<LocalAddress> addresses, const PortChange& change) {
  number_ = number;
  const PortInfo& port = port_.info();
  const Identity before = identity_;
  if (const auto index = port.pkey_index(partition_); index && port.active()) {
    identity_ = {port.gid, port.lid, port.lmc, port.pkeys[*index]};
  }

  const bool abandons = change.went_down || identity_ != before;
  if (abandons) paths_.abandon();
  if (identity_ != before) paths_.follow_source(identity_.pkey);
  if (identity_.gid.prefix != before.gid.prefix || env_.options.route_prot != RouteProtocol::acm)
    group_paths_.clear();

  names_.sync(std::move(addresses), change, identity_ != before);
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
          .cached_addresses = names_.addresses().cache().size(),
          .cached_paths = paths_.sources().size() + group_paths_.size(),
          .pending = names_.addresses().pending() + paths_.queries().size(),
          .counters = counters_};
}

void Endpoint::list(GidPage& page) const {
  paths_.sources().list(page);
  group_paths_.list(page);
}

std::vector<CachedPath> Endpoint::dump(Gid destination) const {
  std::vector<CachedPath> paths = paths_.sources().dump(destination);
  if (const auto path = group_paths_.dump(destination, pkey()))
    paths.push_back(paths_.sources().judged(*path));
  return paths;
}

}  // namespace acmd
