// How long an address is believed, who is asked when it no longer is, and whose word wins.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

constexpr Duration kAddressLease = 1min;
const Address kFloating = address("10.0.7.7");

void set_names(Host& host, std::initializer_list<std::string_view> names) {
  host.config.addresses.emplace();
  for (const std::string_view name : names)
    host.config.addresses->push_back({address(name), host.port().info.id});
  host.reload();
}

// Nobody hears what peers say meanwhile.
void unheard(Cluster& cluster, const std::function<void()>& change) {
  cluster.subnet().peer_faults.loss = 1;
  change();
  cluster.pass(1s);
  cluster.subnet().peer_faults.loss = 0;
}

void move_floating(Cluster& cluster, size_t from, size_t target) {
  cluster.host(from).remove_ip(kFloating);
  cluster.host(target).add_ip(kFloating);
}

void move_service(Cluster& cluster) {
  unheard(cluster, [&] {
    set_names(cluster.host(2), {"node2"});
    set_names(cluster.host(3), {"node3", "service"});
  });
}

// Three hosts. The first knows that "service" is the second.
struct ServiceTest : testing::Test {
  ServiceTest() {
    set_names(cluster.host(2), {"node2", "service"});
    cluster.settle();
    EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 2)));
    cluster.reset_counts();
  }

  Cluster cluster{3};
  Host& host = cluster.host(1);
};

TEST_F(ServiceTest, PastItsLeaseANameIsConfirmedByItsOwnerAlone) {
  cluster.pass(kAddressLease);
  EXPECT_TRUE(cluster.idle());
  EXPECT_EQ(cluster.subnet().unicasts, 0U);
  const Answer answer = host.resolve("service");
  EXPECT_FALSE(answer.address_cached);
  EXPECT_TRUE(gives(answer, cluster.truth(1, 2)));
  cluster.settle();
  EXPECT_EQ(cluster.subnet().unicasts, 2U);
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
}

TEST_F(ServiceTest, InSteadyUseItIsAlwaysAHit) {
  for (int second = 0; second < 600; ++second) {
    cluster.pass(1s);
    ASSERT_TRUE(host.resolve("service").address_cached) << second;
  }
  EXPECT_LE(cluster.subnet().unicasts, 2 * 14U);
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
}

TEST_F(ServiceTest, AMoveThatWasNotHeardEndsWithTheLease) {
  move_service(cluster);
  cluster.pass(kAddressLease);
  const Asked asked = host.ask("service");
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
  EXPECT_LT(asked.took(), 50ms) << "the old owner says that it is not";
}

TEST_F(ServiceTest, ARenewalThatIsRefusedEndsItEarly) {
  move_service(cluster);
  cluster.pass(50s);
  host.resolve("service");
  cluster.pass(1s);
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
}

TEST_F(ServiceTest, EveryoneIsAskedWhereTheOwnerIsSilent) {
  cluster.host(2).crash();
  unheard(cluster, [&] { set_names(cluster.host(3), {"service"}); });
  cluster.pass(kAddressLease);
  const Asked asked = host.ask("service");
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
  EXPECT_LT(asked.took(), 500ms);
}

TEST_F(ServiceTest, ARenewalNeverAsksEveryone) {
  cluster.host(2).crash();
  cluster.pass(46s);
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(host.resolve("service").address_cached);
    cluster.pass(100ms);
  }
  EXPECT_EQ(cluster.subnet().unicasts, 2U);
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
}

TEST_F(ServiceTest, OneLostConfirmationCausesNoMulticast) {
  cluster.pass(kAddressLease);
  cluster.subnet().peer_faults.loss = 1;
  const Asked asked = host.ask("service");
  cluster.pass(10ms);
  cluster.subnet().peer_faults.loss = 0;
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
}

TEST_F(ServiceTest, AMoveWhileTheLinkWasDownIsFound) {
  host.unplug();
  move_service(cluster);
  host.plug();
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
}

TEST_F(ServiceTest, VerifyingChecksTheAddressAndCorrectsTheCache) {
  move_service(cluster);
  Question verify = to("service");
  verify.force_sa = true;
  EXPECT_EQ(host.resolve(verify).path.dgid, cluster.host(3).gid());
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
}

TEST_F(ServiceTest, AMoveAroundAChangeOfSmIsFound) {
  move_service(cluster);
  host.notice(PortEvent::reregister);
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
}

TEST_F(ServiceTest, AnOwnerThatTheSaNoLongerKnowsFailsSoon) {
  set_names(cluster.host(3), {"node3", "other"});
  cluster.pass(5s);
  cluster.host(3).unplug();
  const Asked asked = host.ask("other");
  EXPECT_EQ(asked.answer().failure, Failure::no_path);
  EXPECT_LT(asked.took(), 1s);
}

TEST_F(ServiceTest, WithTheSaDeadAnOwnerIsStillAsked) {
  host.resolve("node3");
  cluster.sa().die();
  move_service(cluster);
  cluster.pass(1h);
  EXPECT_EQ(host.resolve("service").path.dgid, cluster.host(3).gid());
}

// As a stock peer is, which asks the SA for the way back before it replies.
TEST_F(ServiceTest, ASilentOwnerIsBelievedOnlyWhileTheSaIsOut) {
  cluster.host(2).crash();
  cluster.sa().die();
  cluster.pass(1h);
  const Asked asked = host.ask("service");
  EXPECT_EQ(asked.answer().path.dgid, cluster.host(2).gid());
  EXPECT_TRUE(asked.answer().ok() && asked.answer().stale);
  EXPECT_LT(asked.took(), 1s);
  EXPECT_TRUE(host.resolve("service").address_cached);
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
  cluster.sa().resume();
  cluster.pass(10s);
  EXPECT_EQ(host.resolve("service").failure, Failure::no_peer_answered);
}

TEST(Leases, AJobWhoseLeasesEndSendsNoMulticast) {
  constexpr size_t kHosts = 30;
  for (const bool by_ip : {false, true}) {
    Cluster cluster{kHosts};
    const auto all_to_all = [&] {
      std::vector<Asked> asked;
      for (Host& host : cluster.hosts()) {
        for (size_t n = 1; n <= kHosts; ++n)
          asked.push_back(host.ask(by_ip ? to(Cluster::ip(n)) : to(Cluster::name(n))));
      }
      for (const Asked& each : asked) ASSERT_TRUE(each.answer().ok());
      cluster.settle();
    };
    const auto broadcasts = [&] {
      size_t sum = cluster.subnet().multicasts;
      for (Host& host : cluster.hosts()) sum += host.kernel.broadcasts;
      return sum;
    };
    all_to_all();
    const size_t at_first = broadcasts();
    EXPECT_LE(at_first, 4 * kHosts);
    for (const Duration pause : {Duration{50s}, Duration{5min}}) {
      cluster.pass(pause);
      all_to_all();
    }
    EXPECT_EQ(broadcasts(), at_first);
    EXPECT_GE(cluster.subnet().unicasts, kHosts * (kHosts - 1));
  }
}

// The first host runs a daemon, and the second has the floating address.
struct NeighbourTest : testing::Test {
  NeighbourTest() { cluster.host(2).add_ip(kFloating); }

  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  Question question = to(kFloating);
};

TEST_F(NeighbourTest, AValidEntryIsUsedAtOnceAndAHitAsksTheKernelNothing) {
  host.kernel.ping(kFloating);
  const Answer first = host.resolve(question);
  EXPECT_TRUE(gives(first, cluster.truth(1, 2)));
  EXPECT_TRUE(first.address_cached);
  EXPECT_EQ(cluster.subnet().multicasts + host.kernel.broadcasts + host.kernel.unicasts, 0U);
  const size_t calls = host.kernel.system_calls;
  const size_t allocated = allocations();
  const std::optional<Answer> hit = host.resolver().answer_now(question);
  EXPECT_EQ(allocations(), allocated);
  EXPECT_EQ(host.kernel.system_calls, calls);
  EXPECT_TRUE(hit && hit->ok());
}

TEST_F(NeighbourTest, WithNoEntryTheSolicitationDoesNotWaitForThePeers) {
  const Asked asked = host.ask(question);
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_LT(asked.took(), 10ms);
  EXPECT_EQ(cluster.subnet().multicasts, 1U);
}

TEST_F(NeighbourTest, TheKernelsNewsCountsAtOnceEvenIfItsNoticeIsLost) {
  host.resolve(question);
  move_floating(cluster, 2, 3);
  host.kernel.ping(kFloating);
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 3)));
  move_floating(cluster, 3, 2);
  host.kernel.miss([&] { host.kernel.ping(kFloating); });
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2)));
  move_floating(cluster, 2, 3);
  host.kernel.flush();
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 3)));
}

TEST_F(NeighbourTest, ALineWhoseEntryHasFailedIsSolicitedAlsoWhileTheSaIsOut) {
  host.resolver().preload_hosts({{kFloating, cluster.host(2).gid()}}, cluster.scheduler().now());
  host.kernel.ping(kFloating);
  cluster.pass(1s);
  move_floating(cluster, 2, 3);
  host.kernel.flush();
  cluster.sa().die();
  host.resolve(to(cluster.host(2).gid()));
  ASSERT_TRUE(host.sa_client().out());
  EXPECT_EQ(host.resolve(question).path.dgid, cluster.host(3).gid());
}

TEST_F(NeighbourTest, AnAddressThatFailsWhileItsQuestionWaitsForThePathIsFoundAgain) {
  cluster.sa().behaviour.requests_per_second = 10;
  const Asked asked = host.ask(question);
  cluster.pass(10ms);
  ASSERT_FALSE(asked.done());
  move_floating(cluster, 2, 3);
  host.kernel.flush();
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
}

TEST_F(NeighbourTest, TheNewerOfKernelAndPeerWins) {
  cluster.host(2).start();
  cluster.settle();
  // Nothing has been asked yet, so the table is not followed.
  move_floating(cluster, 2, 3);
  host.kernel.ping(kFloating);
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 3)));
  move_floating(cluster, 3, 2);
  cluster.settle();
  host.kernel.miss([] {});
  EXPECT_EQ(host.kernel.entry(kFloating), cluster.host(3).gid());
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2)));
  EXPECT_TRUE(host.warnings().empty());
}

TEST_F(NeighbourTest, AnOldEntryIsConfirmedByItsOwnerAndElseByEveryone) {
  host.kernel.ping(kFloating);
  cluster.pass(1h);
  const Asked confirmed = host.ask(question);
  EXPECT_TRUE(gives(confirmed.answer(), cluster.truth(1, 2)));
  EXPECT_LT(confirmed.took(), 10ms);
  EXPECT_EQ(cluster.subnet().multicasts + host.kernel.broadcasts, 0U);
  move_floating(cluster, 2, 3);
  cluster.pass(kAddressLease);
  const Asked moved = host.ask(question);
  EXPECT_TRUE(gives(moved.answer(), cluster.truth(1, 3)));
  EXPECT_LT(moved.took(), 500ms);
}

TEST_F(NeighbourTest, WhatCannotBeSolicitedIsTakenAsTheKernelHasIt) {
  host.kernel.fix(Cluster::ip(99), cluster.host(3).gid());
  host.kernel.ping(kFloating);
  host.kernel.may_solicit = false;
  for (int round = 0; round < 2; ++round) {
    cluster.pass(1h);
    EXPECT_TRUE(gives(host.resolve(to(Cluster::ip(99))), cluster.truth(1, 3)));
    EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2)));
  }
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
}

TEST_F(NeighbourTest, WhileTheSaIsOutNoSolicitationPutsAnEntryAtRisk) {
  host.resolve(question);
  cluster.sa().die();
  host.resolve(to(cluster.host(3).gid()));
  cluster.pass(1h);
  const size_t solicitations = host.count(Activity::neighbour_lookup);
  const Answer answer = host.resolve(question);
  EXPECT_TRUE(answer.ok() && answer.stale);
  EXPECT_EQ(host.count(Activity::neighbour_lookup), solicitations);
}

TEST_F(NeighbourTest, WhileTheSaIsOutAnEntryThatItsOwnerDisownsIsStillReplaced) {
  host.kernel.ping(kFloating);
  cluster.host(2).start();
  cluster.settle();
  cluster.sa().die();
  host.resolve(to(cluster.host(3).gid()));
  move_floating(cluster, 2, 3);
  cluster.pass(1h);
  question.gid_only = true;
  EXPECT_EQ(host.resolve(question).path.dgid, cluster.host(3).gid());
}

TEST_F(NeighbourTest, UnderRouteProtAcmAnOldEntryOutlivesTheSaToo) {
  host.config.options.route_prot = RouteProtocol::acm;
  host.reload();
  host.kernel.ping(kFloating);
  cluster.sa().die();
  host.resolve(to(cluster.host(3).gid()));
  cluster.pass(1h);
  question.gid_only = true;
  EXPECT_EQ(host.resolve(question).path.dgid, cluster.host(2).gid());
}

TEST_F(NeighbourTest, AnIdleDaemonStopsFollowingTheTable) {
  EXPECT_FALSE(host.kernel.followed());
  host.resolve(question);
  EXPECT_TRUE(host.kernel.followed());
  host.config.options.route_refresh.reset();
  host.reload();
  cluster.pass(10min);
  host.kernel.ping(Cluster::ip(3));
  EXPECT_FALSE(host.kernel.followed());
  move_floating(cluster, 2, 3);
  host.kernel.ping(kFloating);
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 3)));
}

TEST(Refusals, WhatNoPortCanHaveIsRefusedAtOnce) {
  Cluster cluster{1};
  for (const char* destination :
       {"239.1.1.1", "ff02::1", "10.0.255.255", "0.0.0.0", "localhost", "LocalHost.localdomain"}) {
    Question question = to(destination);
    question.source = Cluster::ip(1);
    const Asked asked = cluster.host(1).ask(question);
    EXPECT_EQ(asked.answer().failure, Failure::bad_destination) << destination;
    EXPECT_EQ(asked.took(), 0s);
  }
}

const Address kRouted = address("10.9.0.5");

Question of_librdmacm(const Address& destination) {
  Question question = to(destination);
  question.asker = Asker::librdmacm;
  return question;
}

// Every host has a default route. The second has an address of another IP subnet, which nobody has heard of.
struct GatewayTest : testing::Test {
  GatewayTest() {
    for (Host& each : cluster.hosts()) each.kernel.has_gateway = true;
    unheard(cluster, [&] { cluster.host(2).add_ip(kRouted); });
    cluster.reset_counts();
  }

  Cluster cluster{40};
  Host& host = cluster.host(1);
};

TEST_F(GatewayTest, ThePeersAreAskedAndTheKernelIsNot) {
  EXPECT_TRUE(gives(host.resolve(to(kRouted)), cluster.truth(1, 2)));
  EXPECT_EQ(host.resolve("10.9.0.6").failure, Failure::behind_gateway);
  EXPECT_EQ(host.kernel.broadcasts, 0U);
}

TEST_F(GatewayTest, LibrdmacmIsRefusedAtOnceAndItsNextQuestionIsAnsweredOnEveryHost) {
  const Asked first = host.ask(of_librdmacm(kRouted));
  EXPECT_EQ(first.answer().failure, Failure::behind_gateway);
  EXPECT_EQ(first.took(), 0s);
  cluster.pass(1s);
  EXPECT_TRUE(gives(host.resolve(of_librdmacm(kRouted)), cluster.truth(1, 2)));
  EXPECT_TRUE(gives(cluster.host(3).resolve(of_librdmacm(kRouted)), cluster.truth(3, 2)));
  EXPECT_EQ(cluster.subnet().multicasts, 2U);
}

TEST_F(GatewayTest, AnotherAskerDoesNotWaitForThePrefetchsMoment) {
  host.resolve(of_librdmacm(kRouted));
  const Asked asked = host.ask(to(kRouted));
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_LT(asked.took(), 2ms);
}

TEST_F(GatewayTest, AJobThatKeepsAskingForAnAddressElsewhereCostsAFewMulticastsAMinute) {
  for (int round = 0; round < 12; ++round) {
    for (Host& each : cluster.hosts())
      EXPECT_EQ(each.resolve(of_librdmacm(address("10.8.0.6"))).failure, Failure::behind_gateway);
    cluster.pass(10s);
  }
  EXPECT_GE(cluster.subnet().multicasts, 3U);
  EXPECT_LE(cluster.subnet().multicasts, 15U);
}

TEST(Refusals, TheRoutesDoNotCountForAddressesOfTheAddressFile) {
  Cluster cluster{2};
  set_names(cluster.host(1), {"192.168.0.1"});
  unheard(cluster, [&] { set_names(cluster.host(2), {"192.168.0.2"}); });
  cluster.host(1).kernel.has_gateway = true;
  Question question = to("192.168.0.2");
  question.source = address("192.168.0.1");
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
}

std::vector<Asked> ask_for_dead_names(Host& host, int count) {
  std::vector<Asked> asked;
  asked.reserve(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) asked.push_back(host.ask(fmt::format("ghost{}", i)));
  return asked;
}

TEST(DeadNames, ALiveOneBehindFiftyTakesUnderASecond) {
  Cluster cluster{2};
  const auto dead = ask_for_dead_names(cluster.host(1), 50);
  const Asked live = cluster.host(1).ask("node2");
  EXPECT_TRUE(live.answer().ok());
  EXPECT_LT(live.took(), 1s);
}

TEST(DeadNames, NoHostHurriesWhereAWholeJobAsksForThem) {
  Cluster cluster{100};
  std::vector<std::vector<Asked>> dead;
  for (Host& host : cluster.hosts()) dead.push_back(ask_for_dead_names(host, 50));
  cluster.pass(1s);
  EXPECT_LE(cluster.subnet().multicasts, 12 * cluster.size());
}

TEST(DeadNames, LookUpsThatNobodyWaitsForEnd) {
  Cluster cluster{2};
  auto dead = ask_for_dead_names(cluster.host(1), 1000);
  cluster.pass(1s);
  dead.clear();
  cluster.reset_counts();
  const Asked live = cluster.host(1).ask("node2");
  EXPECT_LT(live.took(), 10ms);
  EXPECT_EQ(cluster.host(1).resolver().endpoints().at(0).pending, 0U);
  cluster.settle();
  EXPECT_LE(cluster.subnet().multicasts, 2U);
}

TEST(Starting, AHostAnswersAtOnceOnALargeFabric) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    Cluster cluster{2, {.daemons = 1, .seed = seed}};
    cluster.subnet().set_lid(cluster.host(2).port(), Lid{40'000});
    cluster.host(2).start();
    const Asked asked = cluster.host(1).ask("node2");
    EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
    EXPECT_LT(asked.took(), 500ms);
  }
}

TEST(Starting, PortsThatComeUpTogetherUnderRunningDaemonsSpreadTheirJoins) {
  Cluster cluster{20, {.prepare = [](Host& host, size_t) { host.unplug(); }}};
  uint16_t lid = 40'000;
  for (Host& host : cluster.hosts()) {
    cluster.subnet().set_lid(host.port(), Lid{lid++});
    host.plug();
  }
  cluster.pass(1s);
  EXPECT_LE(cluster.sa().load[Ask::join], 5U);
}

TEST(Starting, ANewAddressIsASourceBeforeItsNoticeIsRead) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  host.kernel.untold = [&] { host.add_ip(kFloating); };
  Question question = to(Cluster::ip(2));
  question.source = kFloating;
  EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2)));
}

TEST(Starting, AQuestionThatWaitsForAnAddressEndsWhenItBecomesOurs) {
  Cluster cluster{1};
  const Asked asked = cluster.host(1).ask(to(kFloating));
  cluster.pass(1s);
  cluster.host(1).add_ip(kFloating);
  EXPECT_EQ(asked.answer().address_origin, AddressOrigin::local);
  EXPECT_LT(asked.took(), 2s);
}

TEST(Starting, AHostCalledLocalhostServesNoName) {
  Cluster cluster{2, {.prepare = [](Host& host, size_t number) {
                    if (number == 2) host.config.host_name = "localhost.localdomain";
                  }}};
  EXPECT_EQ(cluster.host(2).resolver().endpoints().at(0).addresses.size(), 1U);
  hear(cluster.host(1), peer_request("localhost", "ghost").encode(),
       {cluster.host(2).gid(), cluster.host(2).lid(), 7});
  EXPECT_FALSE(cluster.host(1).resolve("localhost").ok());
}

TEST(Starting, ARailsNumberDoesNotDependOnWhenItAppears) {
  Cluster cluster{2};
  Host& far = cluster.host(2);
  const Port& last = far.add_port(adapter("mlx5_10"));
  far.plug(1);
  cluster.settle();
  const Port& middle = far.add_port(adapter("mlx5_2"));
  far.plug(2);
  cluster.settle();
  EXPECT_EQ(cluster.host(1).resolve("node2-2").path.dgid, middle.info.gid);
  EXPECT_EQ(cluster.host(1).resolve("node2-3").path.dgid, last.info.gid);
}

// The file is a day old, and gives "service" and the floating address to the second host.
struct HostsFileTest : testing::Test {
  HostsFileTest() { load(); }

  void load() {
    const Gid gid = cluster.host(2).gid();
    host.resolver().preload_hosts({{address("service"), gid}, {kFloating, gid}}, written);
  }

  std::vector<Gid> listed(const Address& wanted) {
    std::vector<Gid> gids;
    const auto take = [&](const auto& next) {
      for (size_t position = 0; const std::optional<CachedAddress> row = next(position);) {
        if (row->address == wanted) gids.push_back(row->gid);
      }
    };
    const Resolver& resolver = host.resolver();
    take([&](size_t& position) { return resolver.next_preloaded_host(position); });
    take([&](size_t& position) {
      return resolver.next_cached_address(resolver.endpoints().at(0).id, position);
    });
    return gids;
  }

  Cluster cluster{3};
  Host& host = cluster.host(1);
  TimePoint written = cluster.scheduler().now() - 24h;
};

TEST_F(HostsFileTest, ItIsServedWithoutAskingAnyone) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 2)));
    EXPECT_TRUE(gives(host.resolve(to(kFloating)), cluster.truth(1, 2)));
    cluster.pass(50s);
  }
  const size_t calls = host.kernel.system_calls;
  EXPECT_GE(host.resolve(to(kFloating)).address_age, 24h);
  EXPECT_EQ(host.kernel.system_calls, calls);
  EXPECT_EQ(cluster.subnet().multicasts + cluster.subnet().unicasts + host.kernel.broadcasts, 0U);
}

TEST_F(HostsFileTest, ItNeverUndoesNewerEvidence) {
  set_names(cluster.host(3), {"service"});
  cluster.pass(1h);
  load();
  EXPECT_EQ(listed(address("service")), std::vector{cluster.host(3).gid()});
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
  cluster.host(3).crash();
  for (int round = 0; round < 2; ++round) {
    cluster.pass(1h);
    load();
    EXPECT_EQ(host.resolve("service").failure, Failure::no_peer_answered);
    host.resolver().flush();
  }
  EXPECT_TRUE(listed(address("service")).empty());
  written = cluster.scheduler().now();
  load();
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 2)));
}

TEST_F(HostsFileTest, NeitherItNorAnOldEntryCountsForAnAddressThatWasOursSince) {
  cluster.host(3).crash();
  cluster.host(2).add_ip(kFloating);
  host.kernel.ping(kFloating);
  move_floating(cluster, 2, 1);
  cluster.pass(1s);
  move_floating(cluster, 1, 3);
  EXPECT_TRUE(gives(host.resolve(to(kFloating)), cluster.truth(1, 3)));
}

TEST_F(HostsFileTest, TheKernelsNewerEntryOutranksIt) {
  host.resolve(to(kFloating));
  cluster.host(3).crash();
  cluster.host(3).add_ip(kFloating);
  host.kernel.ping(kFloating);
  EXPECT_TRUE(gives(host.resolve(to(kFloating)), cluster.truth(1, 3)));
}

TEST_F(HostsFileTest, ANewerFileWinsUnlessTheOwnerObjects) {
  set_names(cluster.host(3), {"service"});
  for (const size_t owner : {3, 2}) {
    cluster.pass(1s);
    written = cluster.scheduler().now();
    load();
    const Asked asked = host.ask("service");
    EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, owner)));
    EXPECT_LT(asked.took(), 1s);
    EXPECT_TRUE(host.resolve("service").address_cached);
    cluster.host(3).crash();
  }
}

TEST_F(HostsFileTest, VerifyingFindsAWrongLineAndAcceptsOneThatNobodyDisputes) {
  Question verify = to("service");
  verify.force_sa = true;
  const Asked undisputed = host.ask(verify);
  EXPECT_TRUE(undisputed.answer().ok());
  EXPECT_LT(undisputed.took(), 1s);
  unheard(cluster, [&] { set_names(cluster.host(3), {"service"}); });
  EXPECT_EQ(host.resolve(verify).path.dgid, cluster.host(3).gid());
  EXPECT_TRUE(gives(host.resolve("service"), cluster.truth(1, 3)));
}

TEST(Descriptions, PastItsLeaseOneRecordConfirmsAName) {
  Cluster cluster{3, {.options = {.addr_fallback = {.sa = true}}, .daemons = 1}};
  Host& host = cluster.host(1);
  EXPECT_TRUE(resolves(cluster, 1, 2));
  cluster.pass(1h);
  cluster.reset_counts();
  size_t tables = 0;
  cluster.sa().tap = [&](const Port&, Ask, const SaMessage& request) {
    tables += request.header.method == SaMethod::get_table ? 1 : 0;
  };
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
  EXPECT_EQ(cluster.sa().load[Ask::nodes], 1U);
  EXPECT_EQ(tables, 0U);

  std::swap(cluster.host(2).port().description, cluster.host(3).port().description);
  cluster.pass(kAddressLease);
  EXPECT_TRUE(gives(host.resolve("node3"), cluster.truth(1, 2)));
  EXPECT_TRUE(gives(host.resolve("node2"), cluster.truth(1, 3)));
  EXPECT_EQ(tables, 1U);
}

TEST(Descriptions, AQuestionSharesARenewalThatIsAtTheSa) {
  Cluster cluster{3, {.options = {.addr_fallback = {.sa = true}}, .daemons = 1}};
  EXPECT_TRUE(resolves(cluster, 1, 2));
  cluster.pass(kAddressLease - 1s);
  cluster.sa().behaviour.reply_delay = 2s;
  cluster.reset_counts();
  const Asked renews = cluster.host(1).ask(to("node2"));
  cluster.pass(10ms);
  Question verified = to("node2");
  verified.force_sa = true;
  const Asked waits = cluster.host(1).ask(verified);
  cluster.pass(10ms);
  EXPECT_EQ(cluster.sa().load[Ask::nodes], 1U);
  EXPECT_TRUE(gives(waits.answer(), cluster.truth(1, 2)));
}

TEST(Descriptions, OfAHostsAdaptersTheOneOnOurRailIsTaken) {
  Cluster cluster{2, {.options = {.addr_fallback = {.sa = true}}, .daemons = 1}};
  Host& far = cluster.host(2);
  far.port().description = "node2 mlx5_1";
  const Port& alike = far.add_port(adapter("mlx5_0"));
  far.plug(1);
  EXPECT_EQ(cluster.host(1).resolve("node2").path.dgid, alike.info.gid);
}

}  // namespace
}  // namespace acmd::sim
