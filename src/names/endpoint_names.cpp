#include "names/endpoint_names.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

// A port that comes up this soon after the daemon joins the peers' group at once. A later one may be coming
// up with all others, as when the SM starts, so its join is spread out.
constexpr Duration kJustStarted = 10s;

}  // namespace

EndpointNames::EndpointNames(HostNames& host, Port& port, PKey partition, PeerHook on_peer)
    : env_(host.env),
      host_(host),
      port_(port),
      on_peer_(std::move(on_peer)),
      channel_(env_, port, partition,
               {.on_message = [this](const PeerMessage& message,
                                     const PeerSender& from) { on_message(message, from); },
                .on_change =
                    [this] {
                      own_.on_channel_change();
                      addresses_.on_channel_change();
                    }}),
      own_(env_, port, channel_, host.conflicts),
      addresses_(host, port, channel_, own_) {}

EndpointNames::~EndpointNames() {
  for (const LocalAddress& local : own_.addresses()) host_.given_up.move(local.address, env_.now());
}

void EndpointNames::sync(std::vector<LocalAddress> addresses, const PortChange& change, bool moved) {
  if (change.went_down || moved) addresses_.abandon();
  const uint64_t prefix = port_.info().gid.prefix;
  if (moved && std::exchange(prefix_, prefix) != prefix) addresses_.forget_all();
  // A new SM knows no group until its members have joined again.
  if (change.new_sm || moved) addresses_.on_deafness();

  if (!addresses.empty()) channel_.want();
  channel_.sync();
  if (change.came_up && env_.now() - host_.started < kJustStarted) channel_.join_soon();
  for (const Address& gone : own_.set_addresses(std::move(addresses))) host_.given_up.move(gone, env_.now());
  if (change.came_up || (change.rejoin && moved)) own_.announce_all_after_rejoin();
  addresses_.sync();
}

void EndpointNames::shut_down() {
  addresses_.abandon();
  channel_.close();
}

void EndpointNames::on_message(const PeerMessage& message, const PeerSender& sender) {
  const MemberRecord* const group = channel_.best_common(message.groups);
  const bool is_reply = message.kind == PeerMessage::Kind::reply;
  // Waiting questions go on from a timer, so they also see what on_peer_ learns below.
  const std::optional<TimePoint> as_of = is_reply ? addresses_.on_reply(message, sender) : env_.now();
  if (!as_of) on_peer_(sender, nullptr, {});
  if (!as_of) return env_.stats.drops.add(ResolveDrop::peer_unexpected_reply);
  if (!is_reply && !message.source) return env_.stats.drops.add(ResolveDrop::peer_malformed);

  on_peer_(sender, group, *as_of);
  if (!is_reply) on_request(message, sender, group);
}

void EndpointNames::on_request(const PeerMessage& request, const PeerSender& sender,
                               const MemberRecord* group) {
  const bool from_this_host = std::ranges::count(host_.own_gids, sender.gid) != 0;
  const Address& source = request.source;
  if (from_this_host) {
    // Another port of this host may have the same address, which is no conflict.
  } else if (host_.own_addresses.contains(source)) {
    env_.stats.drops.add(ResolveDrop::peer_claims_local_address);
    host_.conflicts.claims_ours(source, port_.info().gid, sender.gid);
  } else {
    addresses_.on_claim(source, sender);
  }
  if (sender.multicast) addresses_.on_request_heard(request.destination);

  // A unicast for an address that is not ours gets a refusal, which spares the asker a time-out.
  const bool ours = own_.has(request.destination);
  if (from_this_host || (!ours && sender.multicast)) return;
  if (group == nullptr) return env_.stats.drops.add(ResolveDrop::peer_no_common_group);
  env_.stats.activity.add(Activity::peer_reply);
  channel_.reply(request.transaction, sender, *group, ours);
  // A request for its own source is an announcement. Answering that by multicast would make the address flap.
  if (sender.multicast && request.destination != source) own_.introduce(request.destination);
}

}  // namespace acmd
