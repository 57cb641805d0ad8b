#include "resolve/endpoints.h"

#include <algorithm>
#include <utility>

#include "setup/plan_log.h"

namespace acmd {

Endpoints::Endpoints(HostNames& names, Fabric& fabric, DisruptionHook on_disruption)
    : env_(names.env),
      names_(names),
      on_disruption_(std::move(on_disruption)),
      ports_(env_, fabric),
      report_timer_(env_.scheduler,
                    [this] { log_plan(env_.log, std::exchange(reported_, plan_), plan_, ports_.slots()); }) {}

Endpoints::~Endpoints() {
  // An endpoint leaves its groups as it goes, which must not reach the SA from here.
  for (const auto& port : ports_.all()) port->disconnect();
  names_.directories.clear();
}

Endpoint* Endpoints::find(const EndpointId& id) const {
  const auto found = std::ranges::find(endpoints_, id, &Endpoint::id);
  return found == endpoints_.end() ? nullptr : found->get();
}

void Endpoints::configure(ResolverConfig config) {
  if (shut_down_) return;
  config_ = std::move(config);
  env_.set_options(config_.options);
  env_.limits = config_.limits;
  for (const auto& port : ports_.all()) port->apply_options();
  sync();
}

void Endpoints::update_port(const PortInfo& info, PortEvent event) {
  if (shut_down_) return;
  Port* const port = ports_.note(info);
  if (port == nullptr) return sync();
  const PortChange change = port->update(info, event);
  sync(port, change);
  if (change.rejoin) port->rejoin();
}

void Endpoints::remove_device(std::string_view device) {
  const auto removed = ports_.remove_device(device);
  for (const auto& port : removed) on_disruption_(*port);
  sync();
  for (const auto& port : removed) names_.directories.erase(port.get());
}

void Endpoints::set_interface_addresses(std::vector<InterfaceAddress> addresses) {
  if (shut_down_ || addresses == interface_addresses_) return;
  interface_addresses_ = std::move(addresses);
  sync();
}

void Endpoints::shut_down() {
  shut_down_ = true;
  report_timer_.stop();
  for (const auto& endpoint : endpoints_) endpoint->shut_down();
  for (const auto& port : ports_.all()) on_disruption_(*port);
}

void Endpoints::sync(const Port* changed, const PortChange& change) {
  plan_ = plan_endpoints(config_, ports_.slots(), interface_addresses_);
  std::vector<std::unique_ptr<Endpoint>> old = std::exchange(endpoints_, {});
  for (const EndpointPlan::Planned& planned : plan_.endpoints) {
    Port& port = *ports_.find(planned.id.port);
    if (const auto kept = std::ranges::find(old, planned.id, &Endpoint::id); kept != old.end()) {
      endpoints_.push_back(std::move(*kept));
      old.erase(kept);
    } else {
      endpoints_.push_back(std::make_unique<Endpoint>(names_, port, planned.id.partition));
    }
    if (shut_down_) continue;
    const auto number = static_cast<unsigned>(endpoints_.size());
    if (endpoints_.back()->sync(number, planned.addresses, &port == changed ? change : PortChange{}))
      on_disruption_(port);
  }
  for (const auto& gone : old) on_disruption_(gone->port());
  give_up_idle_addresses();
  index_addresses();
  // At the start, devices and addresses arrive one by one. Only the outcome is worth a line.
  if (!shut_down_) report_timer_.start({});
}

// An address that has left this host was here, even if its port was never up.
void Endpoints::give_up_idle_addresses() {
  const auto before = std::exchange(listed_, {});
  for (const InterfaceAddress& each : interface_addresses_) listed_.insert(each.address);
  if (config_.addresses) {
    for (const AddressEntry& each : *config_.addresses) listed_.insert(each.address);
  }
  for (const Address& address : before) {
    if (listed_.contains(address) || owners_.contains(address)) continue;
    names_.given_up.move(address, env_.now());
    for (const auto& endpoint : endpoints_) endpoint->names().addresses().on_own(address);
  }
}

void Endpoints::index_addresses() {
  const auto before = std::exchange(owners_, {});
  latest_owned_ = nullptr;
  names_.own_addresses.clear();
  names_.own_gids.clear();
  for (const auto& endpoint : endpoints_) {
    names_.own_gids.push_back(endpoint->port().info().gid);
    for (const LocalAddress& local : endpoint->own().addresses()) {
      owners_[local.address].push_back(endpoint.get());
      names_.own_addresses.insert(local.address);
    }
  }
  for (const auto& [address, owners] : before) {
    if (!owners_.contains(address)) names_.conflicts.forget(address);
  }
  // What others have said of an address counts neither while it is ours, nor again once we give it up.
  for (const auto& [address, owners] : owners_) {
    if (before.contains(address)) continue;
    for (const auto& endpoint : endpoints_) endpoint->names().addresses().on_own(address);
  }
}

}  // namespace acmd
