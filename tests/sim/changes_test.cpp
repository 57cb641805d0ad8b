// The fabric changes under a running daemon.
#include <algorithm>

#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

// Lets time pass until just after the host's next multicast has arrived.
void await_multicast(Cluster& cluster, Host& sender) {
  bool sent = false;
  cluster.subnet().tap = [&](const Datagram& each) {
    sent |= each.multicast() && each.sender.gid == sender.gid();
  };
  EXPECT_TRUE(run_until(
      cluster.scheduler(), [&] { return sent; }, 1min));
  cluster.subnet().tap = nullptr;
  cluster.pass(1ms);
}

void swap_lids(Cluster& cluster, size_t one, size_t other) {
  const Lid first = cluster.host(one).lid();
  cluster.subnet().set_lid(cluster.host(one).port(), cluster.host(other).lid());
  cluster.subnet().set_lid(cluster.host(other).port(), first);
}

TEST(Announcements, AMovedLidIsNotServedOnceItIsHeardAndCostsNoQueryUntilUsed) {
  Cluster cluster{8};
  for (size_t n = 2; n <= 8; ++n) cluster.host(n).resolve("node1");
  const Lid old = cluster.host(1).lid();
  cluster.reset_counts();
  cluster.host(1).move_lid();
  await_multicast(cluster, cluster.host(1));
  EXPECT_EQ(cluster.host(2).resolve(to(old)).failure, Failure::no_path);
  EXPECT_TRUE(resolves(cluster, 3, 1));
  cluster.settle();
  EXPECT_EQ(cluster.sa().load[Ask::path], 2U);
}

TEST(Announcements, AMovedLidIsNotServedEvenWhileTheSaIsSilent) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.host(2).move_lid();
  await_multicast(cluster, cluster.host(2));
  cluster.sa().fall_silent();
  EXPECT_EQ(cluster.host(1).resolve("node2").failure, Failure::sa_silent);
}

TEST(Announcements, ALidThatAnotherHostNowShowsIsNotServedForItsOldOwner) {
  Cluster cluster{3};
  cluster.host(1).resolve("node2");
  cluster.host(2).crash();
  swap_lids(cluster, 2, 3);
  cluster.host(3).notice(PortEvent::changed);
  cluster.pass(kPresenceLease);
  EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(3).lid())), cluster.truth(1, 3)));
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Announcements, OneThatChangesNothingLeavesTheHit) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.host(2).start();
  cluster.settle();
  EXPECT_TRUE(cluster.host(1).ask("node2").done());
  EXPECT_EQ(cluster.sa().load[Ask::path], 1U);
}

TEST(Announcements, AreSpreadAtBootLikeTheSaRequests) {
  Cluster cluster{50, {.daemons = 0}};
  std::map<TimePoint, int> at_once;
  cluster.subnet().tap = [&](const Datagram&) {
    ++at_once[std::chrono::floor<std::chrono::milliseconds>(cluster.scheduler().now())];
  };
  for (Host& host : cluster.hosts()) host.start();
  cluster.settle();
  for (const auto& [millisecond, multicasts] : at_once) EXPECT_LE(multicasts, 20);
  EXPECT_LE(cluster.sa().load.peak_queue, 10U);
  EXPECT_EQ(cluster.sa().load.total(), 2 * cluster.size());
  EXPECT_EQ(cluster.subnet().unicasts, 0U);
}

TEST(Announcements, ANewAdapterTakesOverTheNames) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.host(1).resolve("10.0.0.2");
  cluster.host(2).change_gid();
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_TRUE(gives(cluster.host(1).resolve("10.0.0.2"), cluster.truth(1, 2)));
  EXPECT_TRUE(resolves(cluster, 2, 1));
}

TEST(Announcements, WhereOneWasMissedTheDeadGidIsGivenUp) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.subnet().peer_faults.loss = 1;
  cluster.host(2).change_gid();
  cluster.pass(20min);
  cluster.subnet().peer_faults.loss = 0;
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Waiting, AQuestionFollowsANameThatMovesWhileTheSaIsAsked) {
  for (const bool name_is_cached : {false, true}) {
    Cluster cluster{3};
    Host& host = cluster.host(1);
    if (name_is_cached) host.resolve({.destination = Cluster::ip(2), .gid_only = true});
    cluster.sa().hold_replies();
    const Asked asked = host.ask(to(Cluster::ip(2)));
    cluster.pass(10ms);
    cluster.host(2).remove_ip(Cluster::ip(2));
    cluster.host(3).add_ip(Cluster::ip(2));
    await_multicast(cluster, cluster.host(3));
    cluster.sa().release_replies();
    EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3))) << "cached: " << name_is_cached;
  }
}

TEST(Waiting, AQuestionFollowsItsSourceToAnotherPort) {
  for (const bool force_sa : {false, true}) {
    Cluster cluster{2};
    Host& host = cluster.host(1);
    const Port& second = host.add_port(adapter("mlx5_1"));
    host.plug(1);
    cluster.settle();
    cluster.sa().hold_replies();
    const Asked asked = host.ask(
        {.destination = Address{cluster.host(2).gid()}, .source = Cluster::ip(1), .force_sa = force_sa});
    cluster.pass(10ms);
    host.remove_ip(Cluster::ip(1));
    host.add_ip(Cluster::ip(1), 1);
    cluster.sa().release_replies();
    EXPECT_EQ(asked.answer().path.sgid, second.info.gid) << "forced: " << force_sa;
  }
}

TEST(Leaving, ThePathGoesWithItsLease) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.host(2).unplug();
  cluster.pass(1min);
  EXPECT_FALSE(cluster.host(1).resolve("node2").ok());
  EXPECT_EQ(cluster.sa().subscriptions(), 0U);
}

TEST(Leaving, WithTrapsThePathGoesAndComesWithTheReports) {
  Cluster cluster{3, {.options = {.sa_traps = true}, .daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(cluster.host(1).resolve(question).ok());
    cluster.host(2).unplug();
    cluster.pass(10ms);
    EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
    cluster.host(2).plug();
    cluster.pass(10ms);
    EXPECT_TRUE(cluster.host(1).resolve(question).ok());
    cluster.sa().fail_over();
    cluster.settle();
  }
  EXPECT_EQ(cluster.sa().load.reports, 4U);
  EXPECT_EQ(cluster.sa().load.reports_acknowledged, 4U);
}

TEST(Failover, RejoinsAndReadsTheFeaturesWithJitterAndConfirmsNoUnusedPath) {
  Cluster cluster{50};
  for (Host& host : cluster.hosts()) host.resolve("node1");
  cluster.reset_counts();
  cluster.sa().fail_over();
  cluster.settle();
  EXPECT_EQ(cluster.sa().load[Ask::join], 50U);
  EXPECT_EQ(cluster.sa().load[Ask::features], 50U);
  EXPECT_EQ(cluster.sa().load.total(), 100U);
  EXPECT_LE(cluster.sa().load.peak_queue, 10U);
  cluster.host(3).resolver().flush();
  EXPECT_TRUE(resolves(cluster, 3, 4));
}

TEST(Failover, IsSpreadOverTheWholeFabricAlsoAfterASmallTable) {
  Cluster cluster{60, {.daemons = 1}};
  Host& host = cluster.host(1);
  const std::vector<Asked> asked = ask_for_gids(cluster, 1, 2, cluster.size());
  cluster.settle();
  ASSERT_EQ(cluster.sa().load[Ask::table], 1U);
  hear(host, peer_request("far", "far").encode(), {{kPrefix, Guid{9}}, Lid{40'000}, 7});

  const TimePoint start = cluster.scheduler().now();
  for (int i = 0; i < 10; ++i) {
    cluster.sa().fail_over();
    cluster.settle();
  }
  EXPECT_GT(cluster.scheduler().now() - start, 10 * 5s);
}

TEST(Failover, ALidThatMovedIsNotServed) {
  for (const bool same_sm : {true, false}) {
    Cluster cluster{3, {.daemons = 1}};
    const auto asked = ask_for_gids(cluster, 1, 2, 3);
    cluster.settle();
    const auto reassign = [&] { swap_lids(cluster, 2, 3); };
    same_sm ? cluster.sa().restart(reassign) : cluster.sa().fail_over(reassign);
    EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(2).lid())), cluster.truth(1, 2)));
    EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(3).gid())), cluster.truth(1, 3)));
    EXPECT_TRUE(cluster.host(1).ask(to(cluster.host(3).gid())).done());
  }
}

TEST(Failover, ServesKnownPathsOnceFourTriesHaveShownThatTheSaIsSilent) {
  Cluster cluster{2};
  const Answer before = cluster.host(1).resolve("node2");
  cluster.sa().fall_silent();
  cluster.host(1).notice(PortEvent::reregister);
  for (int i = 0; i < 30; ++i, cluster.pass(1s)) {
    const Asked asked = cluster.host(1).ask(with(to("node2"), {.service_id = i}));
    EXPECT_TRUE(gives(asked.answer(), before.path));
    EXPECT_TRUE(asked.answer().stale);
    EXPECT_LE(asked.took(), i == 0 ? 1100ms : 300ms);
  }
}

TEST(Failover, AChangeOfTheSmsLidAloneLosesNothing) {
  Cluster cluster{3};
  cluster.host(1).resolve("node2");
  cluster.sa().move();
  EXPECT_TRUE(cluster.host(1).resolve("node2").address_cached);
  EXPECT_TRUE(resolves(cluster, 1, 2));
  const Asked fresh = cluster.host(1).ask("node3");
  EXPECT_TRUE(gives(fresh.answer(), cluster.truth(1, 3)));
  EXPECT_LT(fresh.took(), 1s);
}

TEST(Silence, BacksOffLogsOnceAndRecoversUnprompted) {
  for (const bool busy : {false, true}) {
    Cluster cluster{3, {.sa = {.says_busy = busy}}};
    Host& host = cluster.host(1);
    host.resolve("node2");
    cluster.sa().behaviour.queue_limit = 0;
    cluster.reset_counts();
    for (int i = 0; i < 30; ++i) {
      EXPECT_EQ(host.resolve("node3").failure, Failure::sa_silent);
      EXPECT_TRUE(host.resolve("node2").ok());
      cluster.pass(1min);
    }
    EXPECT_EQ(host.warnings().size(), 1U);
    EXPECT_LT(cluster.sa().load.total(), 400U);
    cluster.sa().behaviour.queue_limit = 100;
    cluster.settle();
    EXPECT_EQ(host.sa_client().health(), SaHealth::answering);
    EXPECT_TRUE(resolves(cluster, 1, 3));
  }
}

TEST(Silence, AnSaThatStartsLongAfterTheDaemonsIsFound) {
  Cluster cluster{2, {.daemons = 0}};
  cluster.sa().fall_silent();
  for (Host& host : cluster.hosts()) host.start();
  EXPECT_FALSE(cluster.host(1).resolve("node2").ok());
  cluster.pass(1h);
  cluster.sa().resume();
  cluster.pass(2min);
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Ports, ADownPortFailsOpenAndNewQuestionsAndComesBack) {
  Cluster cluster{3};
  Host& host = cluster.host(1);
  host.resolve("node2");
  const Asked by_name = host.ask("ghost");
  const Asked by_gid = host.ask(to(cluster.host(3).gid()));
  host.unplug();
  const Asked cached = host.ask("node2");
  for (const Asked* asked : {&by_name, &by_gid, &cached}) {
    EXPECT_EQ(asked->answer().failure, Failure::port_down);
    EXPECT_EQ(asked->took(), 0s);
  }
  cluster.pass(1min);
  EXPECT_TRUE(cluster.idle());
  cluster.host(2).move_lid();
  cluster.settle();
  host.plug();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_TRUE(resolves(cluster, 1, 3));
}

TEST(Ports, AreFollowedInAnyOrderOfEventsWithLateRepliesAfterEach) {
  const std::array<void (*)(Cluster&, Host&), 5> events{
      [](Cluster&, Host& host) { host.unplug(), host.plug(); }, [](Cluster&, Host& host) { host.move_lid(); },
      [](Cluster&, Host& host) { host.change_gid(); },
      [](Cluster&, Host& host) {
        host.set_pkeys({kDefaultPKey.limited(), PKey{0x8002}, kDefaultPKey});
      },
      [](Cluster& cluster, Host&) { cluster.sa().fail_over(); }};
  std::array<size_t, 5> order{0, 1, 2, 3, 4};
  uint64_t seed = 0;
  do {
    SCOPED_TRACE(testing::PrintToString(order));
    Cluster cluster{2, {.seed = ++seed}};
    Host& host = cluster.host(1);
    std::vector<Asked> asked;
    for (const size_t event : order) {
      cluster.sa().hold_replies();
      if (seed % 2 == 0) host.resolver().flush();
      asked.push_back(host.ask(to(cluster.host(2).gid())));
      asked.push_back(host.ask("node2"));
      cluster.pass(cluster.scheduler().jitter(2s));
      events[event](cluster, host);
      cluster.sa().release_replies();
      cluster.pass(1ms);
      const Answer now = host.resolve(to(cluster.host(2).gid()));
      ASSERT_TRUE(gives(now, cluster.truth(1, 2)));
    }
    cluster.settle();
    for (const Asked& each : asked) ASSERT_TRUE(each.done());
    cluster.pass(1min);
    ASSERT_TRUE(resolves(cluster, 1, 2));
    ASSERT_TRUE(resolves(cluster, 2, 1));
  } while (std::ranges::next_permutation(order).found);
}

TEST(Ports, ANewLmcDropsThePaths) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  host.resolve("node2");
  host.port().info.lmc = 1;
  host.notice(PortEvent::changed);
  EXPECT_EQ(host.resolver().endpoints().at(0).cached_paths, 0U);
}

TEST(Ports, APartitionComesAndGoes) {
  constexpr PKey kLater{0x8003};
  Cluster cluster{
      2, {.prepare = [&](Host& host, size_t number) {
        host.config.addresses = {{address(fmt::format("p{}", number)), host.port().info.id, kLater}};
      }}};
  Host& host = cluster.host(1);
  const Question question{.destination = address("p2"), .source = address("p1")};
  EXPECT_EQ(host.resolver().idle_addresses().at(0).reason, IdleAddress::Reason::no_pkey);
  for (Host& each : cluster.hosts()) each.set_pkeys({kDefaultPKey, kLater});
  cluster.settle();
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2, {}, kLater)));
  host.set_pkeys({kLater.limited(), kDefaultPKey});
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2, {}, kLater.limited())));
  host.set_pkeys({kDefaultPKey});
  EXPECT_FALSE(host.resolve(question).ok());
}

TEST(Devices, AreAwaitedWithoutPollingAndMayGoWithQuestionsOpen) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  const Asked by_name = host.ask("ghost");
  const Asked by_gid = host.ask(to(cluster.host(2).gid()));
  host.remove_device("mlx5_0");
  EXPECT_FALSE(by_name.answer().ok() || by_gid.answer().ok());
  host.start();
  EXPECT_EQ(host.resolve("node2").failure, Failure::no_endpoint);
  cluster.pass(1s);
  EXPECT_TRUE(cluster.idle());
  host.add_port(adapter());
  host.plug();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_TRUE(resolves(cluster, 2, 1));
}

TEST(Devices, OneThatCannotBeOpenedIsReportedAndTriedAgainAtItsNextEvent) {
  Cluster cluster{2, {.daemons = 1}};
  Host& host = cluster.host(2);
  host.links_fail = true;
  host.start();
  EXPECT_FALSE(host.resolve("node1").ok());
  EXPECT_NE(host.resolver().ports().at(0).error, "");
  host.links_fail = false;
  host.notice(PortEvent::changed);
  EXPECT_TRUE(resolves(cluster, 2, 1));
}

TEST(Reload, TheSameConfigurationChangesNothing) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.settle();
  cluster.reset_counts();
  cluster.host(1).reload();
  cluster.settle();
  EXPECT_TRUE(cluster.host(1).ask("node2").done());
  EXPECT_EQ(cluster.sa().load.total() + cluster.subnet().multicasts, 0U);
}

TEST(Reload, NewOptionsTakeEffect) {
  Cluster cluster{2};
  for (Host& host : cluster.hosts()) {
    host.config.options = {.sa_depth = 5, .min_rate = kRate40, .sa_traps = true};
    host.reload();
  }
  cluster.settle();
  ASSERT_EQ(cluster.subnet().groups.size(), 1U);
  EXPECT_EQ(cluster.subnet().groups.begin()->first, (PeerGroupName{kDefaultPKey, kRate40, kMtu2048}.mgid()));
  EXPECT_EQ(cluster.sa().subscriptions(), 4U);
  EXPECT_EQ(cluster.host(1).sa_client().window(), 5U);
  cluster.host(1).resolver().flush();
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

}  // namespace
}  // namespace acmd::sim
