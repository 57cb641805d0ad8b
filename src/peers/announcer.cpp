#include "peers/announcer.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

constexpr Duration kLeastSpread = 20ms;
constexpr Duration kIntroductionSpread = 5ms;
// A request that comes this soon after our multicast was sent before its asker heard that.
constexpr Duration kCrossingTime = 100ms;
// A host with many addresses must not overrun the peers' receive queues.
constexpr size_t kAnnouncementBurst = 16;
constexpr Duration kAnnouncementGap = 10ms;

}  // namespace

Announcer::Announcer(Environment& env, Port& port, PeerChannel& channel, Conflicts& conflicts)
    : env_(env), port_(port), channel_(channel), conflicts_(conflicts), timer_(env.scheduler, [this] {
        send_some();
      }) {}

std::vector<Address> Announcer::set_addresses(std::vector<LocalAddress> addresses) {
  if (addresses == addresses_) return {};
  addresses_ = std::move(addresses);
  const auto old = std::exchange(states_, {});
  due_.clear();
  for (const LocalAddress& local : addresses_) {
    const auto kept = old.find(local.address);
    const State before = kept == old.end() ? State{.due = Due::announcement} : kept->second;
    State& state = states_[local.address];
    state.last_sent = before.last_sent;
    make_due(local.address, state, before.due);
  }
  schedule(kLeastSpread + port_.spread());
  std::vector<Address> gone;
  for (const auto& [address, state] : old) {
    if (!has(address)) gone.push_back(address);
  }
  return gone;
}

void Announcer::announce_all_after_rejoin() {
  for (const LocalAddress& local : addresses_)
    make_due(local.address, states_[local.address], Due::announcement);
  awaiting_rejoin_ = true;
  timer_.stop();
}

void Announcer::on_channel_change() {
  if (channel_.ready()) awaiting_rejoin_ = false;
  if (!timer_.requested()) schedule(kLeastSpread + port_.spread());
}

void Announcer::introduce(const Address& address) {
  const auto found = states_.find(address);
  if (found == states_.end() || env_.now() - found->second.last_sent < kCrossingTime) return;
  make_due(found->first, found->second, Due::introduction);
  schedule(kIntroductionSpread);
}

void Announcer::note_sent(const Address& address) {
  const auto found = states_.find(address);
  if (found == states_.end()) return;
  found->second.last_sent = env_.now();
  if (found->second.due != Due::introduction) return;
  found->second.due = Due::nothing;
  std::erase(due_, address);
}

void Announcer::make_due(const Address& address, State& state, Due due) {
  if (state.due == Due::nothing && due != Due::nothing) due_.push_back(address);
  state.due = std::max(state.due, due);
}

void Announcer::schedule(Duration spread) {
  if (!due_.empty() && !awaiting_rejoin_ && channel_.ready()) timer_.request(spread);
}

void Announcer::send_some() {
  if (!channel_.ready()) return;
  const Gid gid = port_.info().gid;
  for (size_t sent = 0; sent < kAnnouncementBurst && !due_.empty(); ++sent) {
    const Address address = due_.back();
    due_.pop_back();
    const Due due = std::exchange(states_[address], State{.last_sent = env_.now()}).due;
    // An announcement asks for the address itself, so that another host that has it too will answer.
    const PeerMessage request{.transaction = env_.scheduler.random(),
                              .destination = due == Due::announcement ? address : Address{gid},
                              .source = address};
    if (due == Due::announcement)
      conflicts_.settled({request.transaction, env_.now(), address, gid, /*ours=*/true});
    env_.stats.activity.add(Activity::announcement);
    channel_.multicast(request);
  }
  if (due_.empty()) return;
  timer_.rest(kAnnouncementGap);
  timer_.request();
}

}  // namespace acmd
