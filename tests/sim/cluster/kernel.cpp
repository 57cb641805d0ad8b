#include "tests/sim/cluster/kernel.h"

#include <algorithm>

namespace acmd::sim {
namespace {

constexpr int kArpTries = 3;
constexpr Duration kArpRoundTrip = 200us;

bool on_one_link(const Address& one, const Address& other) {
  const size_t prefix = one.bytes().size() - 2;
  return one.type() == other.type() &&
         std::ranges::equal(one.bytes().first(prefix), other.bytes().first(prefix));
}

}  // namespace

std::optional<Gid> Kernel::entry(const Address& ip) const {
  const InterfaceAddress* const interface = interface_for(ip);
  const auto found = table_.find({interface == nullptr ? 0 : interface->interface_index, ip});
  if (found == table_.end() || !found->second.entry.valid()) return std::nullopt;
  return found->second.entry.gid;
}

void Kernel::ping(const Address& ip) {
  const InterfaceAddress* const interface = interface_for(ip);
  if (interface == nullptr) return;
  const std::optional<Gid> owner = owner_of(ip, interface->interface_index);
  set(ip, interface->interface_index, owner ? Neighbour::State::learnt : Neighbour::State::failed,
      owner.value_or(Gid{}));
}

void Kernel::fix(const Address& ip, Gid gid) {
  set(ip, interface_for(ip)->interface_index, Neighbour::State::fixed, gid);
}

void Kernel::flush() {
  for (const auto& [key, row] : table_) {
    if (row.entry.state == Neighbour::State::learnt) set(key.second, key.first, Neighbour::State::failed);
  }
}

void Kernel::miss(const std::function<void()>& change) {
  deaf_ = true;
  change();
  deaf_ = false;
  for (const auto& listener : std::vector{listeners_}) listener(nullptr);
}

bool Kernel::followed() const {
  return std::ranges::any_of(listeners_, [](const auto& listener) { return listener.wanted(); });
}

const Address* Kernel::source_for(const Address& destination) {
  if (const InterfaceAddress* const interface = interface_for(destination)) return &interface->address;
  return has_gateway ? &ports_.at(0)->interfaces.at(0).address : nullptr;
}

IpReach Kernel::reach(const Address& destination, const Address& /*source*/, int interface_index) {
  ++system_calls;
  for (const Port* port : ports_) {
    for (const InterfaceAddress& interface : port->interfaces) {
      if (interface.interface_index != interface_index || !on_one_link(destination, interface.address))
        continue;
      return load_be<uint16_t>(destination.bytes().last(2), 0) == 0xFFFF ? IpReach::broadcast
                                                                         : IpReach::on_link;
    }
  }
  return has_gateway ? IpReach::by_gateway : IpReach::unknown;
}

Neighbour Kernel::neighbour(const Address& destination, int interface_index) {
  ++system_calls;
  const auto found = table_.find({interface_index, destination});
  if (found == table_.end()) return {destination, interface_index};
  if (found->second.entry.state == Neighbour::State::fixed) found->second.entry.confirmed = scheduler_.now();
  return found->second.entry;
}

Ticket Kernel::follow_neighbours(NeighbourListener listener) {
  ++system_calls;
  std::erase_if(listeners_, [](const auto& each) { return !each.wanted(); });
  return listeners_.emplace_back().bind(std::move(listener));
}

bool Kernel::solicit(const Address& destination, int interface_index, Solicit whom) {
  const Neighbour before = neighbour(destination, interface_index);
  if (!may_solicit || before.state == Neighbour::State::fixed || (whom == Solicit::owner && !before.valid()))
    return false;
  Row& row = table_[{interface_index, destination}];
  row.solicitation = ++solicitations_;
  if (whom == Solicit::everyone) row.entry = {destination, interface_index};
  ++(whom == Solicit::owner ? unicasts : broadcasts);
  ask(destination, interface_index, whom == Solicit::owner ? std::optional{before.gid} : std::nullopt,
      row.solicitation, kArpTries);
  return true;
}

void Kernel::catch_up() {
  if (untold) std::exchange(untold, {})();
}

const InterfaceAddress* Kernel::interface_for(const Address& destination) const {
  for (const Port* port : ports_) {
    for (const InterfaceAddress& interface : port->interfaces) {
      if (on_one_link(destination, interface.address)) return &interface;
    }
  }
  return nullptr;
}

std::optional<Gid> Kernel::owner_of(const Address& ip, int interface_index) const {
  const size_t index = static_cast<size_t>(interface_index >> 16) - 1;
  if (index >= ports_.size() || !ports_[index]->info.active()) return std::nullopt;
  for (const Port& other : subnet_.ports()) {
    for (const InterfaceAddress& interface : other.interfaces) {
      const bool same_partition = interface.pkey.limited().value == (interface_index & 0xFFFF);
      if (interface.address == ip && same_partition && other.info.active()) return other.info.gid;
    }
  }
  return std::nullopt;
}

// The kernel tries once a second.
void Kernel::ask(const Address& ip, int interface_index, std::optional<Gid> only, uint64_t solicitation,
                 int tries) {
  subnet_.wire.after(tries == kArpTries ? kArpRoundTrip : Duration{1s}, [=, this] {
    if (table_[{interface_index, ip}].solicitation != solicitation) return;
    if (tries == 0) return set(ip, interface_index, Neighbour::State::failed);
    const std::optional<Gid> owner = owner_of(ip, interface_index);
    if (owner && (!only || only == owner)) return set(ip, interface_index, Neighbour::State::learnt, *owner);
    ask(ip, interface_index, only, solicitation, tries - 1);
  });
}

void Kernel::set(const Address& ip, int interface_index, Neighbour::State state, Gid gid) {
  const Neighbour entry{ip, interface_index, state, gid, scheduler_.now()};
  table_[{interface_index, ip}] = {entry};
  if (deaf_) return;
  for (const auto& listener : std::vector{listeners_}) listener(&entry);
}

}  // namespace acmd::sim
