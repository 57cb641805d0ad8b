#include "arp/announcer.h"

#include <algorithm>

#include "setup/endpoint_plan.h"

namespace acmd::arp {
namespace {

// IPoIB queues few packets, and each host must take in all of these.
constexpr int kAnnouncementsAtOnce = 16;
constexpr Duration kBetweenBursts = 100ms;

}  // namespace

ArpAnnouncer::ArpAnnouncer(Scheduler& scheduler, Filter& filter, std::function<void()> on_sent)
    : scheduler_(scheduler), filter_(filter), on_sent_(std::move(on_sent)) {}

void ArpAnnouncer::update(const IpoibLink& link, std::span<const InterfaceAddress> addresses) {
  addresses = addresses.first(std::min(addresses.size(), kMaxAddresses));
  const bool moved = link.own != link_.own;
  const bool came_up = link.running && !link_.running;
  link_ = link;
  std::erase_if(own_, [&](const Own& own) {
    const bool gone = moved || std::ranges::count(addresses, own.address, &InterfaceAddress::address) == 0;
    if (gone) filter_.unwatch(own.address);
    return gone;
  });
  const TimePoint due = scheduler_.now() + scheduler_.jitter(kSpread);
  for (Own& own : own_) {
    if (came_up) own.due = due;
  }
  for (const InterfaceAddress& each : addresses) {
    if (std::ranges::count(own_, each.address, &Own::address) != 0) continue;
    // Every interface has a link-local address, also where nobody uses IPv6. It waits until it is asked for.
    own_.push_back({each.address, is_link_local(each.address) ? 0 : kTimes, due});
    filter_.watch(each.address, {});
  }
  schedule();
}

void ArpAnnouncer::on_asked(const Address& address) {
  const auto own = std::ranges::find(own_, address, &Own::address);
  if (own == own_.end() || own->left != 0) return;
  filter_.watch(address, own->quiet.next(scheduler_));
  own->left = 1;
  own->due = scheduler_.now();
  schedule();
}

bool ArpAnnouncer::behind() const { return std::ranges::count(own_, kTimes, &Own::left) != 0; }

void ArpAnnouncer::send_due() {
  int burst = 0;
  for (Own& own : own_) {
    if (own.left == 0 || own.due > scheduler_.now()) continue;
    if (++burst > kAnnouncementsAtOnce) break;
    own.due = scheduler_.now() + kRepeatAfter;
    if (!filter_.send(announcement(link_, own.address, filter_.is_router()))) continue;
    --own.left;
    ++sent_;
  }
  schedule(burst > kAnnouncementsAtOnce ? kBetweenBursts : Duration{});
  on_sent_();
}

void ArpAnnouncer::schedule(Duration at_least) {
  timer_.stop();
  for (const Own& own : own_) {
    if (link_.running && own.left != 0) timer_.start_within(std::max(own.due - scheduler_.now(), at_least));
  }
}

}  // namespace acmd::arp
