// Bursts of misses: the window, and tables.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

void expect_true_paths(Cluster& cluster, const std::vector<Asked>& asked, size_t first) {
  for (const Asked& each : asked) ASSERT_TRUE(gives(each.answer(), cluster.truth(1, first++)));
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

// As so many clients would: each asks again when it has its answer.
void walk(Cluster& cluster, size_t last, size_t clients, const PathConstraints& wishes = {}) {
  std::deque<Asked> open;
  for (size_t next = 2, done = 2; done <= last; ++done, open.pop_front()) {
    while (open.size() < clients && next <= last)
      open.push_back(cluster.host(1).ask(with(to(cluster.host(next++).gid()), wishes)));
    ASSERT_TRUE(gives(open.front().answer(), cluster.truth(1, done, wishes)));
  }
}

TEST(Table, ALargeBurstBecomesOneFetch) {
  for (const size_t clients : {1, 64, 2000}) {
    Cluster cluster{2000, {.daemons = 1}};
    walk(cluster, 2000, clients);
    EXPECT_EQ(cluster.sa().load[Ask::table], 1U) << clients;
    EXPECT_LE(cluster.sa().load.total(), 300U) << clients;
  }
}

TEST(Table, TheSearchForTheFabricsEndTakesNoLeapFromJustBelowIt) {
  Cluster cluster{2000, {.daemons = 1}};
  cluster.host(1).resolve(to(cluster.host(1900).gid()));
  Lid furthest;
  cluster.sa().tap = [&](auto&&, Ask kind, const SaMessage& request) {
    if (kind == Ask::path) furthest = std::max(furthest, PathRecord::load(request.payload).dlid);
  };
  walk(cluster, 2000, 64);
  EXPECT_EQ(cluster.sa().load[Ask::table], 1U);
  EXPECT_GT(furthest.value, 2000);
  EXPECT_LT(furthest.value, 2500);
}

TEST(Table, NoJobCostsTheSaTwiceItsSingleQueries) {
  constexpr size_t kHosts = 1000;
  Cluster cluster{kHosts, {.daemons = 1}};
  for (const size_t clients : {1, 1000}) {
    for (const size_t job : {39, 41, 80, 110, 124, 128, 140, 300}) {
      cluster.host(1).start();
      cluster.settle();
      cluster.reset_counts();
      walk(cluster, job + 1, clients);
      cluster.settle();
      const SaLoad& load = cluster.sa().load;
      const size_t cost = load.total() + load[Ask::table] * kHosts / 8;
      EXPECT_LE(cost, job <= 80 ? job * 11 / 10 : job * 2 + 10) << job << " hosts, " << clients << " clients";
    }
  }
}

TEST(Table, OneHostThatIsOffDoesNotMakeALargeFabricLookSmall) {
  Cluster cluster{2000, {.daemons = 1}};
  for (Host& host : cluster.hosts()) {
    if (host.lid() == Lid{63 * 8}) host.unplug();
  }
  walk(cluster, 64, 64);
  EXPECT_EQ(cluster.sa().load[Ask::table], 0U);
}

TEST(Table, RenewalsOfTheSameFewPathsNeverAddUpToOne) {
  Cluster cluster{1000, {.daemons = 1}};
  for (size_t second = 0; second < 600; ++second, cluster.pass(1s)) {
    for (size_t n = 2; n <= std::min<size_t>(61, 2 + second); ++n)
      cluster.host(1).resolve(to(cluster.host(n).gid()));
  }
  EXPECT_EQ(cluster.sa().load[Ask::table], 0U);
}

TEST(Table, ServesABurstWithASelectorOrWithOneServiceId) {
  for (const PathConstraints& wishes :
       {PathConstraints{.mtu = wish<Mtu>("1024")}, PathConstraints{.service_id = 100, .qos_class = 0}}) {
    Cluster cluster{200, {.qos = {{{.service_ids = ServiceIdRange{100, 109}, .sl = 3}}}, .daemons = 1}};
    walk(cluster, 200, 200, wishes);
    EXPECT_EQ(cluster.sa().load[Ask::table], 1U);
    EXPECT_LE(cluster.sa().load.total(), 20U);
  }
}

// The first job also has to find the fabric's size.
TEST(Table, ExpiredPathsCountAsMisses) {
  Cluster cluster{64, {.daemons = 1}};
  for (int job = 0; job < 3; ++job, cluster.pass(1min)) {
    cluster.reset_counts();
    walk(cluster, 64, 64);
    EXPECT_LE(cluster.sa().load.total(), job == 0 ? 20U : 12U) << "job " << job;
  }
}

TEST(Table, RenewsManyPathsInSteadyUse) {
  Cluster cluster{400, {.daemons = 1}};
  walk(cluster, 400, 400);
  cluster.reset_counts();
  for (int round = 0; round < 20; ++round) {
    cluster.pass(10s);
    for (const Asked& each : ask_for_gids(cluster, 1, 2, 400)) ASSERT_TRUE(each.answer().path_cached);
  }
  EXPECT_LE(cluster.sa().load.total(), 40U);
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
  Cluster cluster{2000, {.qos = std::vector<QosRule>{}, .daemons = 1}};
  expect_true_paths(cluster, ask_for_gids(cluster, 1, 2, 16), 2);
  for (size_t n = 17; n < 300; ++n) {
    cluster.host(1).resolve(to(cluster.host(n).gid()));
    cluster.pass(1s);
  }
  std::vector<Asked> asked;
  for (size_t n = 300; n < 900; ++n)
    asked.push_back(cluster.host(1).ask(with(to(cluster.host(n).gid()), {.service_id = n})));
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
  const auto asked = ask_for_gids(cluster, 1, 3, 400);
  cluster.pass(100ms);
  ASSERT_EQ(cluster.sa().load[Ask::table], 1U);
  cluster.subnet().set_lid(cluster.host(2).port(), cluster.subnet().unused_lid());
  hear(cluster.host(1), peer_request("node2", "node2").encode(),
       {cluster.host(2).gid(), cluster.host(2).lid(), 7});
  cluster.sa().release_replies();
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

}  // namespace
}  // namespace acmd::sim
