#include "peers/peer_channel.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

constexpr uint8_t kSiteLocalScope = 5;
// Until its first join a host cannot be found at all, so that waits less than a rejoin on a large fabric.
// An SA takes the joins of 10,000 hosts in this time, and an asker's second try comes just after it.
constexpr Duration kLongestFirstJoinDelay = 350ms;
constexpr uint8_t kNotOurs = 3;  // ENODATA of the client protocol.

PeerRoute route_like(const MemberRecord& group) {
  return {.gid = group.mgid,
          .lid = group.mlid,
          .sl = group.sl,
          .rate = group.rate.value,
          .tclass = group.tclass,
          .hop_limit = group.hop_limit,
          .flow_label = group.flow_label};
}

PeerRoute route_to(const PeerSender& peer, const MemberRecord& group) {
  PeerRoute route = route_like(group);
  route.gid = peer.gid;
  route.lid = peer.lid;
  route.queue_pair = peer.queue_pair;
  return route;
}

}  // namespace

PeerChannel::PeerChannel(Environment& env, Port& port, PKey partition, Hooks hooks)
    : env_(env),
      port_(port),
      partition_(partition.full()),
      hooks_(std::move(hooks)),
      retry_timer_(env.scheduler,
                   [this] {
                     sync();
                     hooks_.on_change();
                   }),
      first_join_timer_(env.scheduler, [this] { hurry(); }) {}

void PeerChannel::want() {
  if (!std::exchange(wanted_, true)) sync();
}

void PeerChannel::sync() {
  const PortInfo& port = port_.info();
  const auto index = port.pkey_index(partition_);
  if (!wanted_ || closed_ || !port.active() || !index) return;
  retry_timer_.stop();
  sync_link({{*index, env_.options.send_depth, env_.options.recv_depth}, port.gid, port.lid});
  sync_groups();
  for (Joined& group : groups_) sync_attachment(group);
  if (!link_ || !link_->settled()) return;
  error_.clear();
  retry_backoff_.reset();
}

void PeerChannel::close() {
  closed_ = true;
  retry_timer_.stop();
  link_.reset();
  groups_.clear();
}

void PeerChannel::sync_link(const LinkIdentity& identity) {
  if (link_ && identity == identity_) return;
  for (Joined& group : groups_) detach(group);
  // The old queue pair lasts until the new one is there, so that their numbers differ.
  auto link =
      port_.fabric().open_peer_link(port_.info().id, identity.settings,
                                    [this](Bytes bytes, const PeerSender& from) { receive(bytes, from); });
  identity_ = identity;
  link_ = link ? std::move(*link) : nullptr;
  if (!link_) return report_error(link.error());
  link_->when_settled([this](const Result<>& outcome) { on_settled(outcome); });
}

void PeerChannel::on_settled(const Result<>& outcome) {
  if (outcome) {
    retry_backoff_.reset();
    if (std::exchange(error_, {}).empty()) return;
  } else {
    link_.reset();
    for (Joined& group : groups_) group.attached.reset();
    report_error(outcome.error());
  }
  hooks_.on_change();
}

void PeerChannel::sync_groups() {
  const ResolveOptions& options = env_.options;
  std::vector<PeerGroupName> wanted{{partition_, options.min_rate, options.min_mtu}};
  const PeerGroupName own{partition_, port_.info().rate, port_.info().mtu};
  if (options.route_prot == RouteProtocol::acm && own != wanted.front() && own.rate.known())
    wanted.push_back(own);

  std::list<Joined> old = std::exchange(groups_, {});
  for (const PeerGroupName& name : wanted) {
    if (const auto kept = std::ranges::find(old, name, &Joined::name); kept != old.end()) {
      groups_.splice(groups_.end(), old, kept);
      continue;
    }
    Joined& group = groups_.emplace_back();
    group.name = name;
    const MemberRecord join{.mgid = name.mgid(),
                            .qkey = kManagementQKey,
                            .mtu = Selected<Mtu>::exactly(name.mtu),
                            .pkey = partition_,
                            .rate = Selected<Rate>::exactly(name.rate),
                            .scope = kSiteLocalScope};
    const uint64_t mask = member_mask::kCreate | member_mask::kMtu | member_mask::kRate | member_mask::kScope;
    group.held.emplace(port_.memberships(), join, mask, [this, &group] {
      sync_attachment(group);
      hooks_.on_change();
    });
  }
  for (Joined& group : old) detach(group);
}

void PeerChannel::sync_attachment(Joined& group) {
  const std::optional<MemberRecord> record = group.held ? group.held->record() : std::nullopt;
  if (!record || (group.attached && group.attached->mlid != record->mlid)) detach(group);
  if (!record || !link_) return;
  if (!group.attached) link_->attach(record->mgid, record->mlid);
  group.attached = record;
}

void PeerChannel::detach(Joined& group) {
  if (group.attached && link_) link_->detach(group.attached->mgid, group.attached->mlid);
  group.attached.reset();
}

void PeerChannel::report_error(const std::string& error) {
  if (std::exchange(error_, error) != error) {
    env_.log.error(Topic::fabric, "{} P_Key {}: cannot reach peers: {}", port_.info().id, partition_, error);
  }
  retry_timer_.start(retry_backoff_.next(env_.scheduler));
}

bool PeerChannel::ready() const {
  // A request lists our groups, and the peer picks the best. So every join must have had its answer.
  return !groups_.empty() && groups_.front().attached && error_.empty() && port_.info().active() &&
         std::ranges::all_of(groups_, [](const Joined& group) {
           return group.held && (group.held->record() || group.held->refusal());
         });
}

bool PeerChannel::refused() const {
  if (groups_.empty()) return false;
  const auto& held = groups_.front().held;
  return !error_.empty() || (!groups_.front().attached && held && held->refusal());
}

void PeerChannel::join_soon() {
  if (wanted_) first_join_timer_.request(std::min(port_.spread(), kLongestFirstJoinDelay));
}

void PeerChannel::hurry() {
  want();
  for (Joined& group : groups_) {
    if (group.held && !group.held->record()) group.held->hurry();
  }
}

void PeerChannel::multicast(PeerMessage request) { send_request(std::move(request), nullptr); }

void PeerChannel::unicast(PeerMessage request, const PeerSender& peer) {
  send_request(std::move(request), &peer);
}

void PeerChannel::send_request(PeerMessage message, const PeerSender* peer) {
  if (groups_.empty()) return;
  const std::optional<MemberRecord>& everyone = groups_.front().attached;
  if (!everyone) return;
  for (const Joined& group : groups_) {
    if (group.attached) message.groups.push_back(group.attached->mgid);
  }
  link_->send(peer == nullptr ? route_like(*everyone) : route_to(*peer, *everyone), message.encode());
}

void PeerChannel::reply(uint64_t transaction, const PeerSender& asker, const MemberRecord& group, bool ours) {
  const PeerMessage message{.kind = PeerMessage::Kind::reply,
                            .status = ours ? uint8_t{0} : kNotOurs,
                            .transaction = transaction,
                            .groups = {group.mgid}};
  link_->send(route_to(asker, group), message.encode());
}

const MemberRecord* PeerChannel::best_common(std::span<const Gid> mgids) const {
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile the views of libstdc++ 12.
  for (auto mgid = mgids.rbegin(); mgid != mgids.rend(); ++mgid) {
    for (const Joined& group : groups_) {
      if (group.attached && group.attached->mgid == *mgid) return &*group.attached;
    }
  }
  return nullptr;
}

const MemberRecord* PeerChannel::best_group() const {
  const MemberRecord* best = nullptr;
  for (const Joined& group : groups_) {
    if (group.attached) best = &*group.attached;
  }
  return best;
}

void PeerChannel::receive(Bytes bytes, const PeerSender& sender) {
  if (sender.gid.guid == port_.info().gid.guid) return;  // Our own multicast.
  const std::optional<PeerMessage> message = PeerMessage::parse(bytes);
  if (!message || !sender.lid.is_unicast() || !sender.gid.guid || sender.gid.is_multicast()) {
    return env_.stats.drops.add(ResolveDrop::peer_malformed);
  }
  // The news that the port is back has yet to come. Files from before may be served after it.
  if (!port_.info().active())
    return port_.saw({{sender.gid, sender.lid, partition_}, env_.now(), /*hearsay=*/true});
  env_.stats.activity.add(Activity::peer_message_heard);
  hooks_.on_message(*message, sender);
}

std::vector<PeerGroupView> PeerChannel::view() const {
  std::vector<PeerGroupView> views;
  for (const Joined& group : groups_) {
    views.push_back({group.name.mgid(), group.name.rate, group.name.mtu,
                     group.attached && link_->settled() ? group.attached->mlid : Lid{},
                     group.held ? group.held->refusal() : std::nullopt});
  }
  return views;
}

}  // namespace acmd
