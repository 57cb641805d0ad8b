// How paths grow old.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

TEST(Lease, APathPastItIsConfirmedBeforeUse) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(1).resolve(question);
  cluster.host(2).port().bottleneck = kRate40;
  cluster.pass(1min);
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
}

TEST(Lease, AnotherSlForOneServiceCostsTheOthersNothing) {
  Cluster cluster{2, {.qos = {{{.service_ids = {{1, 4}}, .sl = 0}}}, .daemons = 1}};
  uint8_t sl = 0;
  const auto ask_for_each_service = [&] {
    cluster.reset_counts();
    for (uint64_t service = 1; service <= 4; ++service, cluster.pass(1ms)) {
      cluster.subnet().qos = {{{.service_ids = {{1, 4}}, .sl = ++sl}}};  // As if picked at random.
      EXPECT_TRUE(cluster.host(1).resolve(with(to(cluster.host(2).gid()), {.service_id = service})).ok());
    }
    return cluster.sa().load[Ask::path];
  };
  ask_for_each_service();
  cluster.pass(2min);
  EXPECT_EQ(ask_for_each_service(), 4U);
  EXPECT_EQ(ask_for_each_service(), 0U);
}

TEST(Lease, ItStartsWhenTheQuestionIsSent) {
  Cluster cluster{2, {.options = {.route_refresh = 1s}, .sa = {.reply_delay = 150ms}, .daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(1).resolve(question);
  cluster.pass(900ms);
  EXPECT_FALSE(cluster.host(1).ask(question).done());
}

TEST(Lease, ABusyClientSeesOnlyHitsAndAnIdleOneCostsNothing) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = with(to(cluster.host(2).gid()), {.service_id = 5});
  cluster.host(1).resolve(question);
  cluster.reset_counts();
  for (int turn = 0; turn < 1500; ++turn, cluster.pass(400ms))
    ASSERT_TRUE(cluster.host(1).ask(question).done()) << turn;
  EXPECT_LE(cluster.sa().load[Ask::path], 14U);
  cluster.settle();
  cluster.reset_counts();
  cluster.pass(24h);
  EXPECT_EQ(cluster.sa().load.total(), 0U);
}

TEST(Lease, OneOrTwoLostPacketsAreNoReasonToServeAnOldPath) {
  for (const Duration deaf : {100ms, 300ms}) {
    Cluster cluster{2, {.daemons = 1}};
    const Question question = to(cluster.host(2).gid());
    cluster.host(1).resolve(question);
    cluster.host(2).move_lid();
    cluster.pass(1min);
    cluster.sa().fall_silent();
    const Asked asked = cluster.host(1).ask(question);
    cluster.pass(deaf);
    cluster.sa().resume();
    EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
    EXPECT_LT(asked.took(), deaf + 400ms);
  }
}

TEST(Lease, KnownPathsOutliveTheSaAndNoLonger) {
  for (const auto end : {&Sa::fall_silent, &Sa::die}) {
    Cluster cluster{2, {.daemons = 1}};
    const Question question = with(to(cluster.host(2).gid()), {.service_id = 5});
    const Answer before = cluster.host(1).resolve(question);
    (cluster.sa().*end)();
    for (int i = 0; i < 5; ++i) {
      cluster.pass(10min);
      const Asked asked = cluster.host(1).ask(question);
      EXPECT_TRUE(gives(asked.answer(), before.path));
      EXPECT_TRUE(asked.answer().stale);
      EXPECT_LE(asked.took(), i == 0 ? 1100ms : 300ms);
    }
    cluster.sa().resume();
    cluster.host(2).move_lid();
    cluster.pass(2s);
    EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
  }
}

TEST(Lease, ARefusalIsPassedOnAndNotRepeatedAtOnce) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(1).resolve(question);
  cluster.pass(50s);
  cluster.reset_counts();
  cluster.sa().behaviour.path_status = SaStatus::no_resources;
  for (int i = 0; i < 900; ++i, cluster.pass(10ms)) ASSERT_TRUE(cluster.host(1).resolve(question).ok());
  cluster.pass(1s);
  for (int i = 0; i < 100; ++i, cluster.pass(10ms))
    ASSERT_EQ(cluster.host(1).resolve(question).failure, Failure::sa_refused);
  EXPECT_LE(cluster.sa().load.total(), 6U);
}

TEST(Lease, RouteTimeoutCountsWhereItIsShorterAndWithNeitherAPathLasts) {
  for (const auto timeout : {std::optional<Duration>{5min}, std::optional<Duration>{}}) {
    Cluster cluster{2, {.options = {.route_timeout = timeout, .route_refresh = std::nullopt}}};
    cluster.host(1).resolve("node2");
    cluster.pass(3min);
    EXPECT_TRUE(cluster.host(1).resolve("node2").path_cached);
    cluster.pass(10h);
    EXPECT_EQ(cluster.host(1).resolve("node2").path_cached, !timeout);
    cluster.settle();
    EXPECT_EQ(cluster.sa().load.total(), timeout ? 2U : 1U);
  }
}

TEST(Lease, AnExpiredPathDoesNotHideAFreshOne) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.pass(2min);
  for (int i = 0; i < 10; ++i) cluster.host(1).resolve(with(to("node2"), {.rate = wish<Rate>(">40")}));
  EXPECT_EQ(cluster.sa().load.total(), 2U);
}

TEST(Renewal, IsSpreadOverTheTimeLeftAndWaitsBehindAMiss) {
  Cluster cluster{101, {.options = {.table_fetch = false}, .daemons = 1}};
  for (const Asked& each : ask_for_gids(cluster, 1, 2, 100)) each.answer();
  cluster.pass(46s);
  cluster.reset_counts();
  for (const Asked& each : ask_for_gids(cluster, 1, 2, 100)) each.answer();
  EXPECT_LT(cluster.host(1).ask(to(cluster.host(101).gid())).took(), 200us);
  cluster.pass(100ms);
  EXPECT_LT(cluster.sa().load.total(), 20U);
  cluster.pass(13s);
  EXPECT_EQ(cluster.sa().load.total(), 100U);
}

TEST(Renewal, HostsThatFindTheirPathsOldTogetherDoNotRenewThemTogether) {
  Cluster cluster{50};
  for (Host& host : cluster.hosts()) host.resolve(to(cluster.host(1).gid()));
  cluster.pass(50s);
  cluster.reset_counts();
  for (Host& host : cluster.hosts()) host.resolve(to(cluster.host(1).gid()));
  cluster.settle();
  EXPECT_EQ(cluster.sa().load[Ask::path], 49U);
  EXPECT_LE(cluster.sa().load.peak_queue, 3U);
}

TEST(Verify, ANewLidCountsForEveryService) {
  Cluster cluster{2, {.qos = std::vector<QosRule>{}, .daemons = 1}};
  const Question question = with(to(cluster.host(2).gid()), {.service_id = 1});
  cluster.host(1).resolve(question);
  cluster.host(2).move_lid();
  cluster.host(1).resolve({.destination = question.destination, .force_sa = true});
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2, question.constraints)));
}

TEST(Verify, AnSlThatShowsQosCountsForLoopbackPaths) {
  Cluster cluster{1};
  Question question = with(to("node1"), {.service_id = 5});
  cluster.host(1).resolve(question);
  cluster.subnet().qos = {{{.service_ids = ServiceIdRange{5, 5}, .sl = 3}}};
  cluster.pass(1s);
  for (const bool force_sa : {true, false}) {
    question.force_sa = force_sa;
    EXPECT_EQ(cluster.host(1).resolve(question).path.sl, 3) << force_sa;
  }
}

TEST(Verify, WhatItLearnsCorrectsTheCache) {
  const std::array<void (*)(Cluster&), 4> changes{
      [](Cluster& cluster) { cluster.host(2).move_lid(); },
      [](Cluster& cluster) { cluster.host(2).port().bottleneck = kRate40; },
      [](Cluster& cluster) { cluster.host(2).unplug(); },
      [](Cluster& cluster) {
        cluster.subnet().qos = {{{.service_ids = ServiceIdRange{5, 5}, .sl = 3}}};
      }};
  for (const auto& change : changes) {
    Cluster cluster{2, {.daemons = 1}};
    const Question question = with(to(cluster.host(2).gid()), {.service_id = 5});
    cluster.host(1).resolve(question);
    change(cluster);
    Question verify = question;
    verify.force_sa = true;
    cluster.host(1).resolve(verify);
    EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2, question.constraints)))
        << "change " << &change - changes.data();
  }
}

}  // namespace
}  // namespace acmd::sim
