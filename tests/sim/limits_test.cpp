// What the resolver costs, and what a flood can and cannot do.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

constexpr Requester kFlooder = Requester::user(666);

Layout limited(const ResolveLimits& limits, Layout layout = {}) {
  layout.prepare = [limits](Host& host, size_t) { host.config.limits = limits; };
  return layout;
}

TEST(Cost, AHitAllocatesNothingAndStartsNoTimer) {
  Cluster cluster{2, {.qos = std::vector<QosRule>{}}};
  Host& host = cluster.host(1);
  const Address peer{cluster.host(2).gid()};
  for (const Question& question :
       {to("node2"), to("10.0.0.2"), to(peer), to(cluster.host(2).lid()), to("node1"),
        with(to(peer), {.service_id = 7, .mtu = wish<Mtu>("1024")}),
        Question{.destination = peer, .source = Address{host.gid()}, .port = host.port().info.id}}) {
    host.resolve(question);
    cluster.settle();
    const size_t before = allocations();
    const std::optional<Answer> hit = host.resolver().answer_now(question);
    EXPECT_EQ(allocations(), before) << question.destination.to_string();
    EXPECT_TRUE(hit && hit->ok());
    EXPECT_TRUE(cluster.idle());
  }
}

TEST(Cost, NoTimerRunsOnceTheWorkIsDone) {
  Cluster cluster{100, {.options = {.addr_fallback = {.sa = true}, .sa_traps = true}, .daemons = 2}};
  for (const char* name : {"node2", "node3", "10.0.0.4", "10.0.9.9", "ghost"}) cluster.host(1).resolve(name);
  for (const Asked& asked : ask_for_gids(cluster, 1, 2, 100)) asked.answer();
  cluster.pass(10ms);
  EXPECT_TRUE(cluster.idle());
}

TEST(Cost, APathTakesAtMost256Bytes) {
  // Hash tables double, so the cost of an entry swings with their number.
  for (const size_t hosts : {900, 1300}) {
    for (const bool by_table : {true, false}) {
      Cluster cluster{hosts, {.options = {.table_fetch = by_table}, .daemons = 1}};
      const size_t before = bytes_in_use();
      for (size_t n = 2; n <= hosts; ++n) cluster.host(1).resolve(to(cluster.host(n).gid()));
      cluster.settle();
      EXPECT_LE((bytes_in_use() - before) / hosts, 256U) << hosts << " hosts, by table: " << by_table;
    }
  }
}

TEST(Cost, APathUnderQosTakesAtMost256Bytes) {
  constexpr size_t kHosts = 300;
  for (const uint64_t ids : {1, 2, 5}) {
    Cluster cluster{kHosts, {.qos = std::vector<QosRule>{}, .daemons = 1}};
    const auto learn = [&](const PathConstraints& wishes) {
      for (size_t n = 2; n <= kHosts; ++n) cluster.host(1).resolve(with(to(cluster.host(n).gid()), wishes));
      cluster.settle();
    };
    learn({});
    const size_t before = bytes_in_use();
    for (uint64_t id = 1; id <= ids; ++id) learn({.service_id = id});
    EXPECT_LE((bytes_in_use() - before) / (kHosts * ids), 256U) << ids << " service IDs";
  }
}

TEST(Cost, RestartsAndRepeatedChangesLeaveNoMemoryBehind) {
  Cluster cluster{3};
  // A horizon is kept for each LID that has been seen, so the LIDs come round again.
  const std::array lids{cluster.subnet().unused_lid(), cluster.host(2).lid()};
  const auto round = [&](int number) {
    const Asked ghost = cluster.host(1).ask(fmt::format("ghost{}", number));
    cluster.host(1).resolve("node2");
    cluster.subnet().set_lid(cluster.host(2).port(), lids[number % 2]);
    cluster.host(2).notice(PortEvent::changed);
    cluster.host(3).stop();
    cluster.host(3).start();
    cluster.sa().fail_over();
    cluster.settle();
    for (Host& host : cluster.hosts()) host.clear_log();
  };
  // Some rings fill up at first.
  for (uint64_t guid = 1; guid <= ClientStats::kMaxFailures; ++guid)
    cluster.host(1).resolve(to(Gid{kPrefix, Guid{guid}}));
  for (int number = 0; number < 70; ++number) round(number);
  const size_t before = bytes_in_use();
  for (int number = 70; number < 170; ++number) round(number);
  EXPECT_LE(bytes_in_use(), before + 1000);
}

TEST(Flood, OfUnknownNamesNeitherFillsTheFabricNorHoldsUpOthers) {
  Cluster cluster{3, limited({.questions_per_requester = 500})};
  Host& host = cluster.host(1);
  host.resolve("node2");
  cluster.reset_counts();
  std::deque<Asked> flood;
  for (int second = 0; second < 10; ++second) {
    for (int i = 0; i < 400; ++i) {
      const std::string name =
          fmt::format(fmt::runtime(i % 2 == 0 ? "ghost{}-{}" : "10.0.1{}.{}"), second, i / 2);
      Question question = from(kFlooder, to(name));
      question.no_delay = i % 3 == 0;
      flood.push_back(host.ask(question));
      if (i % 5 == 0) flood.pop_back();
    }
    cluster.pass(1s);
    EXPECT_LE(host.resolver().open_questions(), 500U);
  }
  // A burst of 64 and then eleven a second, with three tries each; and 64 probes in each three seconds.
  EXPECT_LE(cluster.subnet().multicasts, 3 * (64 + 110U));
  EXPECT_LE(host.count(Activity::neighbour_lookup), 4 * 64U);
  EXPECT_GT(host.resolver().stats().failures[Failure::over_limit], 1000U);
  EXPECT_TRUE(host.resolve(from(kFlooder, to("node2"))).path_cached);

  for (const Requester other : {Requester::user(1), Requester::kernel()}) {
    host.resolver().flush();
    const Asked asked = host.ask(from(other, to("node3")));
    EXPECT_TRUE(asked.answer().ok());
    EXPECT_LT(asked.took(), 250ms);
  }
  cluster.pass(2min);
  for (const Asked& asked : flood) ASSERT_TRUE(asked.done());
  EXPECT_TRUE(cluster.idle());
}

TEST(Flood, OfServiceIdsEvictsOnlyItselfAndHoldsUpNobody) {
  Cluster cluster{22, limited({.paths = 200}, {.qos = std::vector<QosRule>{}, .daemons = 1})};
  Host& host = cluster.host(1);
  for (const Asked& asked : ask_for_gids(cluster, 1, 2, 20)) asked.answer();
  std::vector<Asked> flood;
  for (uint64_t id = 1; id <= 6000; ++id) {
    flood.push_back(host.ask(from(kFlooder, with(to(cluster.host(2 + id % 3).gid()), {.service_id = id}))));
  }
  cluster.pass(1ms);
  EXPECT_LT(host.ask(from(Requester::kernel(), to(cluster.host(21).gid()))).took(), 5ms);
  EXPECT_LT(host.ask(to(cluster.host(22).gid())).took(), 5ms);
  cluster.pass(1s);
  EXPECT_LE(cluster.sa().load.total(), SaClient::kUserPace.burst + 1100U);
  flood.back().answer();
  EXPECT_LE(host.resolver().endpoints().at(0).cached_paths, 200U);
  for (const Asked& asked : ask_for_gids(cluster, 1, 2, 20)) EXPECT_TRUE(asked.answer().path_cached);
}

TEST(Flood, HoldsUpNobodyWhoAsksTheSameAsItsLastQuestion) {
  Cluster cluster{4, {.options = {.table_fetch = false}, .daemons = 2}};
  Host& host = cluster.host(1);
  std::vector<Asked> flood;
  for (int i = 0; i < 200; ++i) flood.push_back(host.ask(from(kFlooder, to(fmt::format("10.0.9.{}", i)))));
  for (uint64_t guid = 1; guid <= 6000; ++guid)
    flood.push_back(host.ask(from(kFlooder, to(Gid{kPrefix, Guid{guid}}))));
  const std::array wanted{to(cluster.host(4).gid()), to("node2"), to("10.0.0.3")};
  for (const Question& question : wanted) flood.push_back(host.ask(from(kFlooder, question)));
  cluster.pass(200ms);
  for (const Question& question : wanted) {
    const Asked asked = host.ask(from(Requester::kernel(), question));
    EXPECT_TRUE(asked.answer().ok());
    EXPECT_LT(asked.took(), 250ms) << question.destination.to_string();
  }
}

TEST(Flood, OfDeadIpAddressesEndsWithinAMinuteThoughItsProbesAreSlow) {
  Cluster cluster{1};
  std::vector<Asked> flood;
  for (int i = 0; i < 1000; ++i) flood.push_back(cluster.host(1).ask(to(Cluster::ip(2 + i))));
  cluster.pass(70s);
  EXPECT_EQ(cluster.host(1).resolver().open_questions(), 0U);
}

TEST(Flood, OfNoDelayQuestionsThatCannotBeCachedCostsTheSaNothing) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  const Gid alias{kPrefix, Guid{9}};
  host.port().info.alias_gids = {alias};
  host.notice(PortEvent::changed);
  const Address peer{cluster.host(2).gid()};
  for (const Question& question :
       {Question{.destination = peer, .no_delay = true, .force_sa = true},
        Question{.destination = peer, .source = Address{alias}, .no_delay = true}}) {
    EXPECT_EQ(host.resolve(question).failure, Failure::not_cached);
  }
  cluster.settle();
  EXPECT_EQ(cluster.sa().load.total(), 0U);
}

TEST(Flood, OfUnknownGidsFetchesAtMostOneTableAMinute) {
  Cluster cluster{100, {.daemons = 1}};
  std::vector<Asked> flood;
  for (uint64_t guid = 1; guid <= 3000; ++guid, cluster.pass(10ms)) {
    flood.push_back(cluster.host(1).ask(from(kFlooder, to(Gid{kPrefix, Guid{guid}}))));
  }
  EXPECT_LE(cluster.sa().load[Ask::table], 1U);
}

TEST(Flood, OfQuestionsForAPeerWithNoPathStaysOnThisHost) {
  Cluster cluster{2};
  cluster.sa().behaviour.path_status = SaStatus::no_records;
  for (int i = 0; i < 1000; ++i, cluster.pass(10ms)) cluster.host(1).resolve("node2");
  // Every two seconds the peer is asked again. Its reply and its multicast each end the remembered failure.
  EXPECT_LE(cluster.subnet().multicasts, 2 * 6U);
  EXPECT_LE(cluster.sa().load.total(), 3 * 6U);
}

TEST(Flood, OfManyUsersLeavesEachOtherRequesterAFewQuestions) {
  Cluster cluster{2, limited({.questions_per_requester = 50, .questions = 100, .questions_assured = 2})};
  std::vector<Asked> flood;
  for (uint32_t i = 0; i < 500; ++i) {
    flood.push_back(cluster.host(1).ask(from(Requester::user(i / 50), to(fmt::format("ghost{}", i)))));
  }
  cluster.pass(1ms);
  EXPECT_EQ(cluster.host(1).resolver().open_questions(), 100U + 8 * 2);
  EXPECT_TRUE(cluster.host(1).resolve(from(Requester::kernel(), to(cluster.host(2).gid()))).ok());
}

TEST(Flood, OfClaimsFromAPeerEvictsNoAddressInUse) {
  for (const RouteProtocol protocol : {RouteProtocol::sa, RouteProtocol::acm}) {
    Cluster cluster{2, limited({.addresses = 100}, {.options = {.route_prot = protocol}})};
    Host& host = cluster.host(1);
    host.resolve("node2");
    for (uint64_t i = 1; i <= 1000; ++i, cluster.pass(1ms)) {
      hear(host, peer_request(fmt::format("claim{}", i), "ghost").encode(),
           {{kPrefix, Guid{i}}, Lid{999}, 7});
    }
    EXPECT_LE(host.resolver().endpoints().at(0).cached_addresses, 100U);
    EXPECT_LE(host.resolver().endpoints().at(0).cached_paths, 100U);
    cluster.reset_counts();
    EXPECT_TRUE(gives(host.resolve("node2"), cluster.truth(1, 2)));
    EXPECT_EQ(cluster.subnet().multicasts, 0U);
    EXPECT_EQ(cluster.sa().load.total(), 0U);
  }
}

TEST(Flood, OfRequestsFromAPeerBringsFewMulticasts) {
  Cluster cluster{1};
  for (int i = 0; i < 1000; ++i, cluster.pass(1ms)) {
    hear(cluster.host(1), peer_request("stranger", "node1").encode(), {{kPrefix, Guid{9}}, Lid{999}, 7});
  }
  EXPECT_LE(cluster.subnet().multicasts, 10U);
}

}  // namespace
}  // namespace acmd::sim
