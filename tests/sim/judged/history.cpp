#include "tests/sim/judged/history.h"

namespace acmd::sim {
namespace {

void list_addresses(Host& host, std::vector<Address>& addresses) {
  addresses.clear();
  for (const InterfaceAddress& interface : host.port().interfaces) addresses.push_back(interface.address);
  if (!host.config.addresses) return addresses.push_back(address(host.config.host_name));
  for (const AddressEntry& entry : *host.config.addresses) addresses.push_back(entry.address);
}

}  // namespace

const Node* Moment::with_gid(Gid gid) const {
  const auto found = std::ranges::find(nodes, gid, [](const auto& each) { return each->port.info.gid; });
  return found == nodes.end() ? nullptr : found->get();
}

const Node* Moment::owner_of(const Address& address) const {
  const auto found = std::ranges::find_if(nodes, [&](const auto& each) { return each->owns(address); });
  return found == nodes.end() ? nullptr : found->get();
}

std::optional<PathRecord> Moment::path(size_t from, Gid to, PKey pkey,
                                       const PathConstraints& constraints) const {
  const Node* const far = with_gid(to);
  if (far == nullptr) return std::nullopt;
  return best_path(node(from).port, far->port, {.pkey = pkey, .constraints = constraints}, qos, lifetime);
}

Duration History::longest_round_trip(TimePoint since) const {
  Duration longest{};
  for (auto moment = moments_.rbegin(); moment != moments_.rend() && moment->ended > since; ++moment)
    longest = std::max({longest, moment->sa_delay, moment->backlog_until - std::max(since, moment->began)});
  return longest;
}

void History::look() {
  Moment next{.began = now(),
              .qos = cluster_.subnet().qos,
              .lifetime = cluster_.subnet().lifetime,
              .sa_out = cluster_.sa().out(),
              .sa_faults = cluster_.sa().faulty(),
              .peer_faults = cluster_.subnet().peer_faults.any(),
              .sa_delay = cluster_.sa().behaviour.reply_delay,
              .backlog_until = cluster_.sa().backlog_until()};
  bool changed = false;
  if (!moments_.empty()) {
    changed = next.qos != moments_.back().qos;
    next.nodes = moments_.back().nodes;
    moments_.back().ended = now();
  }
  next.nodes.resize(cluster_.size());

  std::vector<Address> addresses;
  auto node = next.nodes.begin();
  for (Host& host : cluster_.hosts()) {
    const Port& port = host.port();
    list_addresses(host, addresses);
    auto& known = *node++;
    const bool daemon = host.running() && !cluster_.subnet().wire.daemons_hang();
    const bool same = known && known->port.info == port.info && known->port.bottleneck == port.bottleneck &&
                      known->addresses == addresses;
    if (same && known->daemon == daemon) continue;
    changed = changed || !same;
    known = std::make_shared<const Node>(
        Port{.index = port.index, .info = port.info, .bottleneck = port.bottleneck}, addresses, daemon);
  }
  moments_.push_back(std::move(next));
  if (changed) ++changes_;
}

}  // namespace acmd::sim
