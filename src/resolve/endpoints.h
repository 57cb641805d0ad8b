// The host's endpoints, kept in line with the fabric, the files and the interfaces.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "resolve/endpoint.h"
#include "resolve/ports.h"

namespace acmd {

class Endpoints {
 public:
  // What was under way on that port has been abandoned, and some of its endpoints may be about to go.
  using DisruptionHook = std::function<void(const Port&)>;
  using Owners = absl::flat_hash_map<Address, absl::InlinedVector<Endpoint*, 1>>;

  Endpoints(HostNames& names, Fabric& fabric, DisruptionHook on_disruption);
  ~Endpoints();

  void configure(ResolverConfig config);
  void update_port(const PortInfo& info, PortEvent event);
  void remove_device(std::string_view device);
  void set_interface_addresses(std::vector<InterfaceAddress> addresses);
  // Abandons what is under way, leaves the peers' groups, and follows no more changes.
  void shut_down();
  bool is_shut_down() const { return shut_down_; }

  const Ports& ports() const { return ports_; }
  // In order of their numbers.
  const std::vector<std::unique_ptr<Endpoint>>& all() const { return endpoints_; }
  Endpoint* find(const EndpointId& id) const;
  // Those that have this name or IP address.
  std::span<Endpoint* const> owners(const Address& address) const {
    const auto* const owned = ownership(address);
    return owned == nullptr ? std::span<Endpoint* const>{} : owned->second;
  }
  // The same, with our own copy of the address. Null where it is not ours.
  const Owners::value_type* ownership(const Address& address) const {
    if (latest_owned_ != nullptr && latest_owned_->first == address) return latest_owned_;
    const auto found = owners_.find(address);
    return found == owners_.end() ? nullptr : latest_owned_ = &*found;
  }
  HostNames& names() const { return names_; }
  const std::vector<IdleAddress>& idle() const { return plan_.idle; }

 private:
  void sync(const Port* changed = nullptr, const PortChange& change = {});
  void index_addresses();
  void give_up_idle_addresses();

  Environment& env_;
  HostNames& names_;
  DisruptionHook on_disruption_;
  Owners owners_;
  absl::flat_hash_set<Address> listed_;  // By the files and the interfaces, with an endpoint or without.
  mutable const Owners::value_type* latest_owned_ = nullptr;  // A job asks from one source.
  ResolverConfig config_;
  std::vector<InterfaceAddress> interface_addresses_;
  Ports ports_;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  EndpointPlan plan_;
  EndpointPlan reported_;
  Timer report_timer_;
  bool shut_down_ = false;
};

}  // namespace acmd
