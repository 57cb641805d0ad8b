#include "resolve/endpoint.h"

#include <algorithm>
#include <utility>

namespace acmd {

Endpoint::Endpoint(ResolveContext& context, Port& port, PKey partition, SightingHook on_sighting)
    : context_(context),
      port_(port),
      partition_(partition.full()),
      on_sighting_(std::move(on_sighting)),
      channel_(context, port, partition,
               {.on_message = [this](const PeerMessage& message,
                                     const PeerSender& from) { on_message(message, from); },
                .on_change =
                    [this] {
                      own_.on_channel_change();
                      addresses_.on_channel_change();
                    }}),
      own_(context, port, channel_),
      addresses_(context, port, channel_, own_),
      paths_(context, port) {}

bool Endpoint::sync(unsigned number, std::vector<LocalAddress> addresses, const PortChange& change) {
  number_ = number;
  const PortInfo& port = port_.info();
  const Identity before = identity_;
  if (const auto index = port.pkey_index(partition_); index && port.active()) {
    identity_ = {port.gid, port.lid, port.lmc, port.pkeys[*index]};
  }

  const bool abandons = change.went_down || identity_ != before;
  if (abandons) {
    addresses_.abandon();
    paths_.abandon();
  }
  if (identity_ != before) paths_.set_source(identity_.pkey);
  if (identity_.gid.prefix != before.gid.prefix) {
    addresses_.cache().clear();
    peers_.clear();
  }
  if (change.new_sm) {
    paths_.doubt_all();
    peers_.doubt_all();
  }
  if (context_.options.route_prot != RouteProtocol::acm) peers_.clear();

  if (!addresses.empty()) channel_.want();
  channel_.sync();
  own_.set_addresses(std::move(addresses));
  if (change.came_up || (change.rejoin && identity_ != before)) own_.announce_all_after_rejoin();
  addresses_.on_channel_change();
  return abandons;
}

void Endpoint::shut_down() {
  addresses_.abandon();
  paths_.abandon();
  channel_.close();
}

void Endpoint::on_notice(GidNotice notice) {
  paths_.on_notice(notice);
  if (notice.trap == GidTrap::went) {
    peers_.erase(notice.gid);
  } else {
    peers_.doubt(notice.gid);
  }
}

void Endpoint::on_message(const PeerMessage& message, const PeerSender& sender) {
  const MemberRecord* const group = channel_.best_common(message.groups);
  const bool is_reply = message.kind == PeerMessage::Kind::reply;
  // Those who wait for this message go on only after it is handled, so the order here does not matter to
  // them.
  if (is_reply && !addresses_.on_reply(message, sender.gid) &&
      !context_.conflicts.on_late_reply(message.transaction, sender.gid)) {
    return context_.stats.drops.add(ResolveDrop::peer_unexpected_reply);
  }
  if (!is_reply && !message.source) return context_.stats.drops.add(ResolveDrop::peer_malformed);

  on_sighting_(sender.gid, sender.lid);
  if (group != nullptr && context_.options.route_prot == RouteProtocol::acm) {
    peers_.hear(sender.gid, sender.lid, group->mgid, context_.now(), context_.limits.addresses);
  }
  if (!is_reply) on_request(message, sender, group);
}

void Endpoint::on_request(const PeerMessage& request, const PeerSender& sender, const MemberRecord* group) {
  const bool from_this_host = std::ranges::count(context_.local_gids, sender.gid) != 0;
  const Address& source = request.source;
  if (from_this_host) {
    // Another of our ports knows all that we do, and may well have the same address.
  } else if (context_.local_addresses.contains(source)) {
    context_.stats.drops.add(ResolveDrop::peer_claims_local_address);
    context_.conflicts.claims_ours(source, identity_.gid, sender.gid);
  } else if (source.is_ip() || source.type() == Address::Type::name) {
    addresses_.learn(source, sender.gid, AddressOrigin::overheard);
  }

  if (from_this_host || !own_.has(request.destination)) return;
  if (group == nullptr) return context_.stats.drops.add(ResolveDrop::peer_no_common_group);
  context_.stats.activity.add(Activity::peer_reply);
  channel_.reply(request.transaction, sender, *group);
  // To contest an announcement in public would only make the address flap.
  if (request.destination != source) own_.introduce(request.destination);
}

std::optional<PathRecord> Endpoint::path_to(Gid gid, const PeerTable::Peer& peer) const {
  const MemberRecord* const group = channel_.best_common({&peer.group, 1});
  if (group == nullptr) return std::nullopt;
  return group_path(port_.info(), pkey(), *group, gid, peer.lid);
}

void Endpoint::count(ClientCounter counter) {
  counters_.add(counter);
  context_.stats.counters.add(counter);
}

EndpointView Endpoint::view() const {
  return {.number = number_,
          .id = id(),
          .device_guid = port_.info().device_guid,
          .device_ports = port_.info().device_ports,
          .pkey = pkey(),
          .usable = usable(),
          .trouble = channel_.trouble(),
          .addresses = own_.addresses(),
          .groups = channel_.view(),
          .cached_addresses = addresses_.cache().size(),
          .cached_paths = paths_.cache().size() + peers_.peers().size(),
          .pending = addresses_.pending() + paths_.pending(),
          .counters = counters_};
}

std::vector<Gid> Endpoint::destinations() const {
  std::vector<Gid> gids = paths_.cache().destinations();
  for (const auto& [gid, peer] : peers_.peers()) {
    if (!paths_.cache().contains(gid)) gids.push_back(gid);
  }
  return gids;
}

std::vector<CachedPath> Endpoint::dump(Gid destination) const {
  std::vector<CachedPath> paths = paths_.cache().dump(destination, context_.now());
  if (const auto found = peers_.peers().find(destination); found != peers_.peers().end()) {
    const PeerTable::Peer& peer = found->second;
    if (const auto path = path_to(destination, peer)) {
      paths.push_back({{}, *path, PathOrigin::group, context_.now() - peer.heard, peer.suspect, peer.used});
    }
  }
  return paths;
}

}  // namespace acmd
