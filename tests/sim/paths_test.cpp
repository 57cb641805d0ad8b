// From a GID to a path: constraints, QoS, ageing, tables and the route file.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

const std::vector<QosRule> kPolicy{{.service_ids = ServiceIdRange{100, 109}, .sl = 3},
                                   {.qos_class = 7, .sl = 5}};

RouteEntry route_to(Host& host) { return {host.gid().guid, host.lid(), 0, kMtu4096, kRate100}; }

void expect_true_paths(Cluster& cluster, const std::vector<Asked>& asked, size_t first) {
  for (const Asked& each : asked) ASSERT_TRUE(gives(each.answer(), cluster.truth(1, first++)));
}

TEST(Constraints, EveryAnswerIsTheSasColdOrCached) {
  for (const bool qos : {false, true}) {
    Cluster cluster{3, {.qos = qos ? std::optional{kPolicy} : std::nullopt, .daemons = 1}};
    cluster.host(3).port().info.rate = kRate40;
    cluster.host(3).port().info.mtu = kMtu2048;
    const auto below = [&](unsigned limit) {
      return static_cast<uint8_t>(cluster.scheduler().random() % limit);
    };
    const auto selector = [&] { return Selector{below(4)}; };
    for (int i = 0; i < 1500; ++i) {
      PathConstraints wishes{.reversible = below(4) != 0};
      if (below(3) == 0) wishes.mtu = {selector(), {static_cast<uint8_t>(1 + below(5))}};
      if (below(3) == 0)
        wishes.rate = {selector(), std::array{kRate10, kRate40, kRate100, Rate{2}}[below(4)]};
      if (below(5) == 0) wishes.lifetime = {selector(), {static_cast<uint8_t>(17 + below(3))}};
      if (below(5) == 0) wishes.sl = below(4);
      if (below(5) == 0) wishes.qos_class = 6 + below(2);
      if (below(3) == 0) wishes.service_id = 108 + below(4);
      const size_t target = 2 + below(2);
      const Answer answer = cluster.host(1).resolve(with(to(cluster.host(target).gid()), wishes));
      const auto truth = cluster.truth(1, target, wishes);
      ASSERT_TRUE(gives(answer, truth)) << wishes.to_string();
      ASSERT_EQ(answer.failure, truth ? Failure::none : Failure::no_path);
    }
  }
}

TEST(Constraints, TheBestPathAnswersWhatItPlainlyMeets) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  for (const PathConstraints& wishes :
       {PathConstraints{.rate = wish<Rate>(">40")},
        PathConstraints{.mtu = wish<Mtu>("4096"), .rate = wish<Rate>("best")}}) {
    EXPECT_TRUE(cluster.host(1).ask(with(to("node2"), wishes)).done()) << wishes.to_string();
  }
}

TEST(Constraints, AnUnmetOneDoesNotHarmTheBestPath) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  EXPECT_EQ(cluster.host(1).resolve(with(to("node2"), {.rate = wish<Rate>("10")})).failure, Failure::no_path);
  EXPECT_TRUE(cluster.host(1).ask("node2").done());
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(SharedLid, VirtualFunctionsOfOnePortDoNotKeepEachOtherInDoubt) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  cluster.subnet().set_lid(cluster.host(3).port(), cluster.host(2).lid());
  for (int round = 0; round < 10; ++round) {
    for (const size_t n : {2, 3}) {
      ASSERT_TRUE(gives(host.resolve(to(cluster.host(n).gid())), cluster.truth(1, n)));
      hear(host, peer_request(Cluster::name(n), "ghost").encode(),
           {cluster.host(n).gid(), cluster.host(n).lid(), 7});
    }
  }
  EXPECT_EQ(cluster.sa().load[Ask::path], 3U);
}

TEST(Qos, WithoutItAllServiceIdsShareOneQuery) {
  Cluster cluster{2};
  std::vector<Asked> asked;
  for (uint64_t id = 1; id <= 200; ++id)
    asked.push_back(cluster.host(1).ask(with(to("node2"), {.service_id = id})));
  for (const Asked& each : asked) EXPECT_TRUE(gives(each.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(cluster.sa().load.total(), 1U);
}

TEST(Qos, ServiceIdsOutsideTheListedRangesShareOneQuery) {
  Cluster cluster{2, {.options = {.qos_service_ids = {{{100, 109}}}}, .qos = kPolicy}};
  for (uint64_t id = 1; id <= 200; ++id) {
    const PathConstraints wishes{.service_id = id};
    ASSERT_TRUE(gives(cluster.host(1).resolve(with(to("node2"), wishes)), cluster.truth(1, 2, wishes)));
  }
  EXPECT_LE(cluster.sa().load.total(), 11U);
}

TEST(Qos, IsAssumedUntilTheSaHasSaid) {
  Cluster cluster{2, {.qos = kPolicy, .daemons = 0}};
  cluster.host(1).start();
  const Asked plain = cluster.host(1).ask(to(cluster.host(2).gid()));
  const Asked special = cluster.host(1).ask(with(to(cluster.host(2).gid()), {.service_id = 100}));
  EXPECT_TRUE(gives(plain.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(special.answer().path.sl, 3);
}

TEST(Qos, UnhintedQuestionsAreDeclinedOnlyUnderItAndUnlessTheOptionSaysOtherwise) {
  Question question = to("10.0.0.2");
  question.unhinted = true;
  const auto failure = [&](const Layout& layout) {
    return Cluster{2, layout}.host(1).resolve(question).failure;
  };
  EXPECT_EQ(failure({}), Failure::none);
  EXPECT_EQ(failure({.qos = kPolicy}), Failure::declined);
  EXPECT_EQ(failure({.options = {.qos_unhinted = UnhintedPolicy::answer}, .qos = kPolicy}), Failure::none);
}

TEST(Qos, ANewSmMayBringIt) {
  Cluster cluster{2};
  const Question question = with(to("node2"), {.service_id = 100});
  cluster.host(1).resolve(question);
  cluster.subnet().qos = kPolicy;
  cluster.sa().fail_over();
  EXPECT_EQ(cluster.host(1).resolve(question).path.sl, 3);
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Failures, NoSuchPathIsRememberedBriefly) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.host(2).unplug();
  for (const Question& question : {to(cluster.host(2).gid()), to(cluster.host(2).lid())}) {
    for (int i = 0; i < 10; ++i) EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
  }
  EXPECT_EQ(cluster.sa().load.total(), 2U);
  cluster.host(2).plug();
  cluster.pass(1min);
  EXPECT_TRUE(cluster.host(1).resolve(to(cluster.host(2).lid())).ok());
  EXPECT_TRUE(cluster.host(1).resolve(to(cluster.host(2).gid())).ok());
}

TEST(Failures, ARefusalKeepsItsStatus) {
  Cluster cluster{2};
  cluster.sa().behaviour.path_status = SaStatus::denied;
  const Answer answer = cluster.host(1).resolve("node2");
  EXPECT_EQ(answer.failure, Failure::sa_refused);
  EXPECT_EQ(answer.sa_status, SaStatus::denied);
  EXPECT_EQ(answer.path.dgid, cluster.host(2).gid());
}

TEST(Failures, AnSaReplyCountsOnlyFromTheSmAndForThePathThatWasAsked) {
  Cluster cluster{3};
  SaHeader header;
  cluster.sa().tap = [&](const Port&, Ask, const SaMessage& request) { header = request.header; };
  cluster.sa().fall_silent();
  const Asked asked = cluster.host(1).ask(to(cluster.host(2).gid()));
  cluster.pass(1ms);
  header.method = response_to(header.method);
  const auto reply = [&](size_t target, Lid sender) {
    std::array<uint8_t, PathRecord::kSize> record{};
    cluster.truth(1, target).value_or(PathRecord{}).store(record);
    cluster.host(1).port().sa_receiver(SaMessage::encode(header, record), sender);
    cluster.pass(1ms);
  };
  reply(2, cluster.host(3).lid());
  EXPECT_FALSE(asked.done());
  reply(3, cluster.sa().lid());
  EXPECT_FALSE(asked.answer().ok());
  EXPECT_EQ(cluster.host(1).count(ResolveDrop::sa_wrong_path), 1U);
}

TEST(Ageing, AnOldPathIsServedAtOnceAndRefreshedBehind) {
  Cluster cluster{2};
  const Answer before = cluster.host(1).resolve("node2");
  cluster.host(2).port().bottleneck = kRate40;
  cluster.pass(9min);
  cluster.host(1).resolve("node2");
  cluster.pass(1h);
  EXPECT_EQ(cluster.sa().load.total(), 1U);
  for (int i = 0; i < 10; ++i) {
    const Asked old = cluster.host(1).ask("node2");
    EXPECT_TRUE(old.done() && gives(old.answer(), before.path));
  }
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_EQ(cluster.sa().load.total(), 2U);
}

TEST(Ageing, RefreshesArePacedAndWaitBehindAMiss) {
  Cluster cluster{101, {.options = {.table_fetch = false}, .daemons = 1}};
  ask_for_gids(cluster, 1, 2, 100);
  cluster.pass(1h);
  cluster.reset_counts();
  ask_for_gids(cluster, 1, 2, 100);
  EXPECT_LT(cluster.host(1).ask(to(cluster.host(101).gid())).took(), 200us);
  cluster.pass(100ms);
  EXPECT_LT(cluster.sa().load.total(), 20U);
  cluster.settle();
  EXPECT_EQ(cluster.sa().load.total(), 100U);
}

TEST(Ageing, RouteTimeoutEndsAPathAndNeverKeepsIt) {
  for (const auto timeout : {std::optional<Duration>{5min}, std::optional<Duration>{}}) {
    Cluster cluster{2, {.options = {.route_timeout = timeout, .route_refresh = std::nullopt}}};
    cluster.host(1).resolve("node2");
    cluster.pass(4min);
    EXPECT_TRUE(cluster.host(1).resolve("node2").path_cached);
    cluster.pass(10h);
    EXPECT_EQ(cluster.host(1).resolve("node2").path_cached, !timeout);
    cluster.settle();
    EXPECT_EQ(cluster.sa().load.total(), timeout ? 2U : 1U);
  }
}

TEST(Ageing, APathPastRouteTimeoutDoesNotHideAFreshOne) {
  Cluster cluster{2, {.options = {.route_timeout = 5min}}};
  cluster.host(1).resolve("node2");
  cluster.pass(6min);
  for (int i = 0; i < 10; ++i) cluster.host(1).resolve(with(to("node2"), {.rate = wish<Rate>(">40")}));
  EXPECT_EQ(cluster.sa().load.total(), 2U);
}

TEST(Ageing, HostsThatFindTheirPathsOldTogetherDoNotRefreshThemTogether) {
  Cluster cluster{50};
  for (Host& host : cluster.hosts()) host.resolve(to(cluster.host(1).gid()));
  cluster.pass(1h);
  cluster.reset_counts();
  for (Host& host : cluster.hosts()) host.ask(to(cluster.host(1).gid()));
  cluster.settle();
  EXPECT_EQ(cluster.sa().load.total(), 49U);
  EXPECT_LE(cluster.sa().load.peak_queue, 10U);
}

TEST(Ageing, ARefusedRefreshIsNotRepeatedAtOnce) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.pass(1h);
  cluster.reset_counts();
  cluster.sa().behaviour.path_status = SaStatus::no_resources;
  for (int i = 0; i < 100; ++i, cluster.pass(10ms)) ASSERT_TRUE(resolves(cluster, 1, 2));
  EXPECT_EQ(cluster.sa().load.total(), 1U);
}

TEST(Ageing, AFlushForgetsOneDestinationOrAll) {
  Cluster cluster{3};
  Host& host = cluster.host(1);
  host.resolve("node2");
  host.resolve("node3");
  EXPECT_EQ(host.resolver().flush(address("node2")).paths, 1U);
  EXPECT_TRUE(host.resolve("node3").path_cached);
  EXPECT_FALSE(host.resolve("node2").path_cached);
  EXPECT_EQ(host.resolver().flush().paths, 2U);
  EXPECT_FALSE(host.resolve("node3").address_cached);
}

TEST(Depth, ASetOneIsNeverExceededAndAnUnsetOneOpens) {
  for (const auto depth : {std::optional{1U}, std::optional{4U}, std::optional<unsigned>{}}) {
    Cluster cluster{200, {.options = {.sa_depth = depth, .table_fetch = false}, .daemons = 1}};
    size_t most = 0;
    cluster.sa().tap = [&](auto&&...) { most = std::max(most, cluster.host(1).sa_client().in_flight()); };
    expect_true_paths(cluster, ask_for_gids(cluster, 1, 2, 200), 2);
    EXPECT_EQ(most, depth.value_or(SaWindow::kLargest));
    EXPECT_EQ(cluster.sa().load[Ask::table], 0U);
  }
}

TEST(Table, ALargeBurstBecomesOneFetch) {
  Cluster cluster{2000, {.daemons = 1}};
  // As 64 clients would: each asks again when it has its answer.
  std::deque<Asked> open;
  for (size_t next = 2, done = 2; done <= 2000; ++done, open.pop_front()) {
    while (open.size() < 64 && next <= 2000)
      open.push_back(cluster.host(1).ask(to(cluster.host(next++).gid())));
    ASSERT_TRUE(gives(open.front().answer(), cluster.truth(1, done)));
  }
  EXPECT_EQ(cluster.sa().load[Ask::table], 1U);
  EXPECT_LE(cluster.sa().load.total(), 100U);
}

TEST(Table, ManyHostsWithABurstEachDoNotSwampTheSa) {
  // All their tables together would take it a minute.
  Cluster cluster{150, {.sa = {.requests_per_second = 150, .record_cost = 4ms}, .daemons = 0}};
  std::vector<std::vector<Asked>> asked;
  for (size_t n = 1; n <= 100; ++n) cluster.host(n).start();
  cluster.settle();
  for (size_t n = 1; n <= 100; ++n) asked.push_back(ask_for_gids(cluster, n, 101, 150));
  for (const auto& of_host : asked) {
    for (const Asked& each : of_host) ASSERT_EQ(each.answer().failure, Failure::none);
  }
  EXPECT_EQ(cluster.sa().load.too_late, 0U);
}

TEST(Table, IsNotFetchedForASmallJobOrASlowTrickleOrServiceIds) {
  Cluster cluster{2000, {.qos = kPolicy, .daemons = 1}};
  expect_true_paths(cluster, ask_for_gids(cluster, 1, 2, 16), 2);
  for (size_t n = 17; n < 300; ++n) {
    cluster.host(1).resolve(to(cluster.host(n).gid()));
    cluster.pass(1s);
  }
  for (size_t n = 300; n < 600; ++n) cluster.host(1).ask(with(to(cluster.host(n).gid()), {.service_id = n}));
  cluster.settle();
  EXPECT_EQ(cluster.sa().load[Ask::table], 0U);
}

TEST(Table, OneThatFailsLeavesSingleQueriesAndIsNotAskedForAgainSoon) {
  for (const Tables fate :
       {Tables::refused, Tables::ignored, Tables::cut_in_a_record, Tables::cut_between_records}) {
    SCOPED_TRACE(static_cast<int>(fate));
    Cluster cluster{400, {.sa = {.tables = fate}, .daemons = 1}};
    for (const size_t first : {2, 201}) {
      const auto asked = ask_for_gids(cluster, 1, first, first + 198);
      expect_true_paths(cluster, asked, first);
      EXPECT_LT(asked.back().took(), 1500ms);
    }
    EXPECT_EQ(cluster.sa().load[Ask::table], 1U);
    EXPECT_EQ(cluster.host(1).sa_client().health(), SaHealth::answering);
  }
}

TEST(Table, OneThatWouldTakeMoreThanHalfOfTheCacheIsNotUsed) {
  Cluster cluster{400, {.daemons = 1, .prepare = [](Host& host, size_t) { host.config.limits.paths = 600; }}};
  expect_true_paths(cluster, ask_for_gids(cluster, 1, 2, 100), 2);
  EXPECT_EQ(cluster.host(1).count(Activity::table_failure), 1U);
}

TEST(Table, ASlowOneStillAnswersEveryone) {
  Cluster cluster{400, {.sa = {.record_cost = 10ms}, .daemons = 1}};
  expect_true_paths(cluster, ask_for_gids(cluster, 1, 2, 400), 2);
  EXPECT_EQ(cluster.sa().load[Ask::table], 1U);
}

TEST(Table, OneThatIsOvertakenByAnAnnouncementDoesNotBringTheOldLidBack) {
  Cluster cluster{400, {.daemons = 2}};
  cluster.sa().tap = [&](const Port&, Ask ask, const SaMessage&) {
    if (ask == Ask::table) cluster.sa().hold_replies();
  };
  ask_for_gids(cluster, 1, 3, 400);
  cluster.pass(100ms);
  ASSERT_EQ(cluster.sa().load[Ask::table], 1U);
  cluster.subnet().set_lid(cluster.host(2).port(), cluster.subnet().unused_lid());
  hear(cluster.host(1), peer_request("node2", "node2").encode(),
       {cluster.host(2).gid(), cluster.host(2).lid(), 7});
  cluster.sa().release_replies();
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(RouteFile, AnswersWithoutTheSaAndObeysConstraints) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  host.resolver().preload_routes(host.port().info.id, {route_to(cluster.host(2))});
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_EQ(host.resolve(to(cluster.host(2).lid())).path_origin, PathOrigin::route_file);
  EXPECT_EQ(cluster.sa().load.total(), 0U);
  EXPECT_EQ(host.resolve(with(to("node2"), {.mtu = wish<Mtu>("1024")})).path.mtu.value, kMtu1024);
}

TEST(RouteFile, IsLoadedInSlices) {
  Cluster cluster{1};
  Resolver& resolver = cluster.host(1).resolver();
  std::vector<RouteEntry> routes;
  for (uint16_t n = 1000; n < 3000; ++n) routes.push_back({Guid{n}, Lid{n}, 0, kMtu4096, kRate100});
  resolver.preload_routes(cluster.host(1).port().info.id, routes);
  for (size_t before = 0; before < routes.size();) {
    ASSERT_TRUE(cluster.scheduler().run_next(TimePoint::max()));
    const size_t loaded = resolver.endpoints().at(0).cached_paths;
    ASSERT_LE(loaded - std::exchange(before, loaded), 256U);
  }
}

TEST(RouteFile, ReadAgainItDoesNotBringAnOldLidBack) {
  const Question for_service = with(to("node2"), {.service_id = 1});
  const std::array<std::function<void(Cluster&)>, 3> moves{
      [](Cluster& cluster) { cluster.host(2).move_lid(); },
      [](Cluster& cluster) {
        cluster.host(2).crash();
        cluster.sa().fail_over([&] { cluster.host(2).move_lid(); });
      },
      [&](Cluster& cluster) {
        cluster.host(2).move_lid();
        cluster.settle();
        cluster.host(1).resolver().flush();
        cluster.host(1).resolve(for_service);
      }};
  for (const auto& move : moves) {
    Cluster cluster{2, {.qos = kPolicy}};
    const std::vector routes{route_to(cluster.host(2))};
    const auto preload = [&] {
      cluster.host(1).resolver().preload_routes(cluster.host(1).port().info.id, routes);
      cluster.settle();
    };
    preload();
    move(cluster);
    cluster.settle();
    preload();
    EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)))
        << "move " << &move - moves.data();
  }
}

TEST(RouteFile, GivesWayToWhatThePeerShows) {
  Cluster cluster{2};
  cluster.host(1).resolver().preload_routes(cluster.host(1).port().info.id, {route_to(cluster.host(2))});
  cluster.subnet().set_lid(cluster.host(2).port(), cluster.subnet().unused_lid());
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

}  // namespace
}  // namespace acmd::sim
