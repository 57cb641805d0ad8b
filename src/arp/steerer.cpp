#include "arp/steerer.h"

#include <algorithm>

#include "arp/subnet.h"
#include "setup/endpoint_plan.h"

namespace acmd::arp {
namespace {

constexpr size_t kTestCandidates = 256;
// Hosts that wait for a peer all hear the same one first.
constexpr Duration kTestSpread = 1s;
// Making room reads all hints, and a peer must not be able to keep the daemon at it.
constexpr Duration kRoomDelay = 1min;

}  // namespace

Steerer::Steerer(Scheduler& scheduler, Log& log, Filter& filter, std::function<bool()> costly)
    : scheduler_(scheduler), log_(log), filter_(filter), costly_(std::move(costly)) {
  filter_.listen(
      {.on_steered = [this](const Address& source, const Address& target) { on_steered(source, target); },
       .on_asked =
           [this](const Address& own) {
             if (!observe_only_) announcer_.on_asked(own);
           },
       .on_hint =
           [this](const Address& overheard) {
             overheard_ = overheard;
             on_hint();
           },
       .on_full = [this] { room_timer_.start_within(kRoomDelay); }});
}

Steerer::~Steerer() {
  filter_.set_mode(Filter::Mode::pass);
  for (const Awaited& each : awaited_) {
    if (!filter_.answered(each.target)) ask_group(each);
  }
}

void Steerer::update(const IpoibLink& link, std::span<const InterfaceAddress> addresses, bool observe_only) {
  // A bond that has failed over has another adapter, and perhaps another driver.
  const bool changed =
      link.own != link_.own || link.running != link_.running || observe_only != observe_only_;
  link_ = link;
  observe_only_ = observe_only;
  host_addresses_.assign(addresses.begin(), addresses.end());
  std::vector<InterfaceAddress> own = host_addresses_;
  std::erase_if(own, [&](const InterfaceAddress& each) { return each.interface_index != link.index; });
  announcer_.update(link, own);

  if (changed) {
    test_timer_.stop();
    judge_timer_.stop();
    failed_tries_ = 0;
    retry_.reset();
    enter(!link.running  ? SteeringState::down
          : observe_only ? SteeringState::observing
                         : SteeringState::waiting);
  }
  set_mode();
  on_hint();  // A new address can make a peer fit for the test.
}

void Steerer::on_hint() {
  if (state_ == SteeringState::waiting) begin_test({});
}

Counters<ArpCount> Steerer::counts() const {
  Counters<ArpCount> counts = filter_.counts();
  counts.add(ArpCount::wrong_hint, wrong_hints_);
  counts.add(ArpCount::announcement, announcer_.sent());
  return counts;
}

void Steerer::enter(SteeringState state) {
  const bool news = std::exchange(state_, state) != state;
  set_mode();
  if (!news) return;
  const std::string name = printable(link_.name);
  if (state == SteeringState::steering) log_.info(Topic::fabric, "{}: steering solicitations", name);
  if (state == SteeringState::failed)
    log_.warning(Topic::fabric, "{}: not steering, since no peer has replied to the test", name);
  if (state == SteeringState::costly)
    log_.warning(Topic::fabric, "{}: not steering, since under QoS that needs the fabric map", name);
}

void Steerer::set_mode() {
  const bool steer = state_ == SteeringState::steering && !announcer_.behind();
  filter_.set_mode(steer                                ? Filter::Mode::steer
                   : state_ == SteeringState::observing ? Filter::Mode::observe
                                                        : Filter::Mode::pass);
}

void Steerer::begin_test(Duration delay) {
  if (!test_timer_.running()) test_timer_.start(delay + scheduler_.jitter(kTestSpread));
}

void Steerer::test() {
  if (costly_()) {
    enter(SteeringState::costly);
    return begin_test(retry_.next(scheduler_));
  }
  // First, or a hint that comes just after the search would go unnoticed.
  filter_.want_hint();
  if (!send_test()) return enter(SteeringState::waiting);
  if (state_ != SteeringState::failed) enter(SteeringState::testing);
  judge_timer_.start(kPatience);
}

bool Steerer::send_test() {
  std::vector<Hint> hints = filter_.hints(kTestCandidates);
  // The sample can miss the few peers among many hints of other subnets.
  if (hints.size() == kTestCandidates && overheard_) hints.push_back({*overheard_, {}});
  while (!hints.empty()) {
    std::swap(hints[scheduler_.random() % hints.size()], hints.back());
    const Address target = hints.back().address;
    hints.pop_back();
    const std::optional<Address> source = test_source(target);
    if (!source) continue;
    // Addressed to this very port, it reaches the peer only if the driver obeys the filter.
    Packet packet = solicitation(link_, *source, target);
    packet.to = link_.own;
    filter_.send_test(packet);
    return true;
  }
  return false;
}

// The peer keeps an entry for the source, which rdma_cm would still take after that address has moved. So
// the test comes from no address, as RFC 5227's probe does, or from the link-local one, which stays put.
std::optional<Address> Steerer::test_source(const Address& target) const {
  const auto find_own = [&](const auto& fits) {
    return std::ranges::find_if(host_addresses_, [&](const InterfaceAddress& own) {
      return own.interface_index == link_.index && fits(own);
    });
  };
  // This host's other rails are no peers.
  if (find_own([&](const auto& own) { return in_subnet(target, own); }) == host_addresses_.end() ||
      std::ranges::count(host_addresses_, target, &InterfaceAddress::address) != 0) {
    return std::nullopt;
  }
  if (target.type() == Address::Type::ipv4) return from_ipv6(kMappedIpv4);
  const auto link_local = find_own([](const auto& own) { return is_link_local(own.address); });
  return link_local != host_addresses_.end() ? std::optional{link_local->address} : std::nullopt;
}

void Steerer::judge_test() {
  if (filter_.test_passed()) {
    failed_tries_ = unanswered_in_a_row_ = 0;
    retry_.reset();
    return enter(SteeringState::steering);
  }
  if (++failed_tries_ < kTestTries) return begin_test({});
  enter(SteeringState::failed);
  begin_test(retry_.next(scheduler_));
}

void Steerer::on_steered(const Address& source, const Address& target) {
  const Awaited awaited{source, target, scheduler_.now() + kPatience};
  if (awaited_.size() == kMaxAwaited) return ask_group(awaited);
  awaited_.push_back(awaited);
  settle_timer_.start_within(kPatience);
}

void Steerer::settle_due() {
  const TimePoint now = scheduler_.now();
  for (; !awaited_.empty() && awaited_.front().due <= now; awaited_.pop_front()) {
    if (filter_.answered(awaited_.front().target)) {
      unanswered_in_a_row_ = 0;
      continue;
    }
    ++wrong_hints_;
    ++unanswered_in_a_row_;
    filter_.forget(awaited_.front().target);
    ask_group(awaited_.front());
  }
  if (!awaited_.empty()) settle_timer_.start(awaited_.front().due - now);

  if (state_ != SteeringState::steering || now - cost_checked_ < kPatience) return;
  cost_checked_ = now;
  if (unanswered_in_a_row_ < kMostUnanswered && !costly_()) return;
  enter(SteeringState::testing);
  begin_test({});
}

void Steerer::ask_group(const Awaited& awaited) {
  // Where this is lost, the kernel's own second try goes to the group.
  filter_.send(solicitation(link_, awaited.source, awaited.target));
}

}  // namespace acmd::arp
