#include "arp/steerer.h"

#include "tests/arp/support.h"

namespace acmd::arp {
namespace {

struct Steering : testing::Test {
  void update(bool observe_only = false) { steerer->update(link, addresses, observe_only); }
  void start() {
    update();
    scheduler.advance(10s);
    ASSERT_EQ(filter.mode, Filter::Mode::steer);
    filter.sent.clear();
  }
  void steer(std::string_view target) { filter.listener.on_steered(ip("10.0.0.1"), ip(target)); }

  Scheduler scheduler{1};
  Log log{scheduler, [](Severity, std::string_view) {}};
  FakeFilter filter;
  bool costly = false;
  IpoibLink link{
      .index = 1, .name = "ib0", .own = port_number(1), .broadcast = port_number(255), .running = true};
  std::vector<InterfaceAddress> addresses{own("10.0.0.1", 24), own("fe80::1", 64), own("10.0.0.101", 24, 2)};
  std::unique_ptr<Steerer> steerer =
      std::make_unique<Steerer>(scheduler, log, filter, [this] { return costly; });
};

TEST_F(Steering, ItAnnouncesTestsAndThenRunsNoTimer) {
  update();
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  scheduler.advance(10s);
  ASSERT_EQ(filter.sent.size(), 2);
  EXPECT_EQ(filter.sent[1].body, announcement(link, ip("10.0.0.1"), false).body);
  ASSERT_EQ(filter.tests.size(), 1);
  EXPECT_EQ(filter.tests[0].to, link.own);
  EXPECT_EQ(filter.mode, Filter::Mode::steer);
  EXPECT_EQ(scheduler.running_timers(), 0);
}

TEST_F(Steering, NothingIsSteeredUntilEachAddressHasBeenAnnounced) {
  start();
  filter.refusing = true;
  addresses.push_back(own("10.0.0.77", 32));
  update();
  scheduler.advance(1min);
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  filter.refusing = false;
  scheduler.advance(10s);
  EXPECT_EQ(filter.sent.size(), 2);
  EXPECT_EQ(filter.mode, Filter::Mode::steer);
}

TEST_F(Steering, ANewLinkAddressIsAnnouncedAndAFlappingCarrierIsNot) {
  start();
  link.running = false;
  update();
  EXPECT_EQ(steerer->state(), SteeringState::down);
  link.running = true;
  update();
  scheduler.advance(10s);
  EXPECT_TRUE(filter.sent.empty());
  link.own = port_number(7);
  update();
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  scheduler.advance(10s);
  ASSERT_EQ(filter.sent.size(), 2);
  EXPECT_EQ(filter.sent[0].body, announcement(link, ip("10.0.0.1"), false).body);
}

TEST_F(Steering, AHostThatAllAreAskedForAnnouncesItselfEverMoreRarely) {
  start();
  for (int i = 0; i < 10; ++i) {
    filter.listener.on_asked(ip("fe80::1"));
    scheduler.advance(filter.watched.at("fe80::1"));
  }
  EXPECT_EQ(filter.sent.size(), 10);
  EXPECT_GE(filter.watched.at("fe80::1"), 30min);
}

TEST_F(Steering, ManyAddressesAreAnnouncedInBursts) {
  for (int i = 0; i < 2000; ++i) addresses.push_back(own(fmt::format("10.1.{}.{}", i / 250, i % 250), 32));
  update();
  while (filter.sent.empty()) scheduler.advance(1ms);
  EXPECT_EQ(filter.sent.size(), 16);
  scheduler.advance(1min);
  EXPECT_EQ(filter.sent.size(), 2 * (ArpAnnouncer::kMaxAddresses - 1));
}

TEST_F(Steering, ItTestsOnNeitherItsOwnRailsNorAnotherSubnet) {
  filter.known = {{ip("10.0.0.101"), port_number(3)}, {ip("10.9.0.1"), port_number(4)}};
  update();
  scheduler.advance(1min);
  EXPECT_EQ(steerer->state(), SteeringState::waiting);
  EXPECT_TRUE(filter.tests.empty() && filter.hint_wanted);
  EXPECT_EQ(scheduler.running_timers(), 0);
  filter.offer({ip("fe80::2"), port_number(2)});
  filter.listener.on_hint(ip("fe80::2"));
  scheduler.advance(2s);
  EXPECT_EQ(steerer->state(), SteeringState::steering);
}

TEST_F(Steering, APeerIsFoundAmongManyHintsOfAnotherSubnet) {
  filter.known.assign(1000, {ip("10.9.0.1"), port_number(4)});
  update();
  scheduler.advance(1min);
  filter.offer({ip("10.0.0.2"), port_number(2)});
  filter.listener.on_hint(ip("10.0.0.2"));
  scheduler.advance(2s);
  EXPECT_EQ(steerer->state(), SteeringState::steering);
}

TEST_F(Steering, ItsTestNamesNoAddressThatCanMove) {
  addresses.insert(addresses.begin(), own("fd00::77", 64));
  for (const auto& [source, target] : {std::pair{"0.0.0.0", "10.0.0.2"}, {"fe80::1", "fd00::2"}}) {
    filter.known = {{ip(target), port_number(2)}};
    ++link.own.bytes.back();
    start();
    EXPECT_EQ(filter.tests.back().body, solicitation(link, ip(source), ip(target)).body);
  }
}

TEST_F(Steering, AFailedTestKeepsItOutOfTheWayAndIsRepeatedRarely) {
  filter.peers_reply = false;
  update();
  scheduler.advance(24h);
  EXPECT_EQ(steerer->state(), SteeringState::failed);
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  EXPECT_LT(filter.tests.size(), 60);
  filter.peers_reply = true;
  scheduler.advance(61min);
  EXPECT_EQ(filter.mode, Filter::Mode::steer);
}

TEST_F(Steering, OnlyWhatStaysUnansweredGoesToTheGroup) {
  start();
  steer("10.0.0.2");
  steer("10.0.0.3");
  filter.replied = {"10.0.0.2"};
  scheduler.advance(Steerer::kPatience - 1ms);
  EXPECT_TRUE(filter.sent.empty());
  scheduler.advance(1ms);
  ASSERT_EQ(filter.sent.size(), 1);
  EXPECT_EQ(filter.sent[0].to, link.broadcast);
  EXPECT_EQ(filter.sent[0].body, solicitation(link, ip("10.0.0.1"), ip("10.0.0.3")).body);
  EXPECT_EQ(filter.forgotten, std::vector{ip("10.0.0.3")});
  EXPECT_EQ(steerer->counts()[ArpCount::wrong_hint], 1);
}

TEST_F(Steering, ARunOfSilenceEndsItUntilTheTestPassesAgain) {
  start();
  filter.peers_reply = false;
  for (int i = 0; i < Steerer::kMostUnanswered; ++i) steer("10.0.0.3");
  scheduler.advance(Steerer::kPatience);
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  scheduler.advance(10s);
  EXPECT_EQ(steerer->state(), SteeringState::failed);
}

TEST_F(Steering, ItStandsAsideOnceItWouldCostTheSa) {
  start();
  costly = true;
  steer("10.0.0.2");
  scheduler.advance(Steerer::kPatience);
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
  scheduler.advance(1min);
  EXPECT_EQ(steerer->state(), SteeringState::costly);
  EXPECT_EQ(filter.tests.size(), 1);
}

TEST_F(Steering, PastItsBoundAndAtItsEndNothingWaits) {
  start();
  for (size_t i = 0; i <= Steerer::kMaxAwaited; ++i) steer("10.0.0.3");
  EXPECT_EQ(filter.sent.size(), 1);
  steerer.reset();
  EXPECT_EQ(filter.sent.size(), Steerer::kMaxAwaited + 1);
  EXPECT_EQ(filter.mode, Filter::Mode::pass);
}

TEST_F(Steering, ObservingSendsOnlyTheFirstAnnouncements) {
  update(true);
  scheduler.advance(10s);
  filter.listener.on_asked(ip("10.0.0.1"));
  filter.listener.on_hint(ip("10.0.0.2"));
  scheduler.advance(10s);
  EXPECT_EQ(filter.mode, Filter::Mode::observe);
  EXPECT_EQ(filter.sent.size(), 2);
  EXPECT_TRUE(filter.tests.empty());
}

TEST_F(Steering, AFullTableIsThinnedOnceAMinute) {
  start();
  filter.listener.on_full();
  scheduler.advance(59s);
  EXPECT_EQ(filter.rooms_made, 0);
  scheduler.advance(1s);
  EXPECT_EQ(filter.rooms_made, 1);
}

}  // namespace
}  // namespace acmd::arp
