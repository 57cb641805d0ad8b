#include "names/kernel_neighbours.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

// Longer than any look-up waits for its turn to solicit.
constexpr Duration kFollowedUnused = 2min;

}  // namespace

void KernelNeighbours::sync(bool follow_always) {
  std::vector<int> interfaces;
  for (const LocalAddress& local : own_.addresses()) {
    const bool usable = local.interface_index != 0 && env_.options.addr_fallback.neighbour;
    if (usable && std::ranges::count(interfaces, local.interface_index) == 0)
      interfaces.push_back(local.interface_index);
  }
  follow_always_ = follow_always && !interfaces.empty();
  if (follow_always_) follow();
  if (interfaces == interfaces_) return;
  interfaces_ = std::move(interfaces);
  on_change_(nullptr);
}

std::optional<Neighbour> KernelNeighbours::read(const Address& address) {
  std::optional<Neighbour> best;
  if (!address.is_ip() || interfaces_.empty()) return best;
  note_use();
  follow();
  for (const int interface : interfaces_) {
    const Neighbour entry = stack_.neighbour(address, interface);
    if (entry.state == Neighbour::State::absent) continue;
    if (!best || std::pair{entry.valid(), entry.confirmed} > std::pair{best->valid(), best->confirmed})
      best = entry;
  }
  return best;
}

KernelNeighbours::Route KernelNeighbours::route(const Address& address, const Address& source) {
  if (!address.is_ip()) return {};
  const std::vector<LocalAddress>& locals = own_.addresses();
  const auto alike = [&](const LocalAddress& local) { return local.address.type() == address.type(); };
  const auto on_interface = [](const LocalAddress& local) { return local.interface_index != 0; };
  auto from = std::ranges::find(locals, source, &LocalAddress::address);
  if (from == locals.end() || !alike(*from)) from = std::ranges::find_if(locals, alike);
  if (from != locals.end() && on_interface(*from))
    return {stack_.reach(address, from->address, from->interface_index), from->interface_index};

  // The source is only in the address file, so the routes are no ground for a refusal. They may still show an
  // interface to solicit on.
  from = std::ranges::find_if(locals, on_interface);
  if (from == locals.end() || stack_.reach(address, {}, from->interface_index) != IpReach::on_link) return {};
  return {IpReach::on_link, from->interface_index};
}

int KernelNeighbours::link_of(const Address& address, const Address& source) {
  if (interfaces_.empty()) return 0;
  const Route found = route(address, source);
  return found.reach == IpReach::on_link ? found.interface_index : 0;
}

bool KernelNeighbours::solicit(const Address& address, int interface_index, IpStack::Solicit whom) {
  note_use();
  const bool asking = stack_.solicit(address, interface_index, whom);
  if (asking) env_.stats.activity.add(Activity::neighbour_lookup);
  return asking;
}

void KernelNeighbours::follow() {
  if (!following_)
    following_ = stack_.follow_neighbours([this](const Neighbour* changed) { on_notice(changed); });
}

void KernelNeighbours::on_notice(const Neighbour* neighbour) {
  if (!follow_always_ && env_.now() - last_use_ > kFollowedUnused) following_.reset();
  if (neighbour == nullptr || !following_) return on_change_(nullptr);
  if (neighbour->state != Neighbour::State::absent &&
      std::ranges::count(interfaces_, neighbour->interface_index) != 0)
    on_change_(neighbour);
}

}  // namespace acmd
