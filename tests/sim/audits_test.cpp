// Audits of hits, and observe_only.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

Question kernels(Question question) {
  question.asker = Asker::kernel;
  return question;
}

const ResolveStats& stats_of(Cluster& cluster) { return cluster.host(1).resolver().stats(); }

TEST(Audit, AMismatchIsLoggedCountedAndCorrected) {
  Cluster cluster{2, {.options = {.route_refresh = 1h}, .daemons = 1}};
  const Question question = kernels(to(cluster.host(2).gid()));
  cluster.host(1).resolve(question);
  cluster.host(2).port().bottleneck = kRate40;
  EXPECT_FALSE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
  cluster.pass(31s);
  EXPECT_EQ(stats_of(cluster).audits[Audited::different], 1U);
  EXPECT_EQ(cluster.host(1).logged("an audit has found a wrong path"), 1U);
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
}

TEST(Audit, ItCostsOneQueryAnIntervalAndNoneAtTheHitOrWhenIdle) {
  Cluster cluster{2, {.options = {.route_refresh = 24h}, .daemons = 1}};
  const Question question = kernels(to(cluster.host(2).gid()));
  cluster.host(1).resolve(question);
  cluster.reset_counts();
  for (int second = 0; second < 3600; ++second, cluster.pass(1s)) {
    ASSERT_TRUE(cluster.host(1).resolve(question).path_cached);
    ASSERT_TRUE(second >= 5 || cluster.sa().load.total() == 0);
  }
  EXPECT_EQ(cluster.sa().load.total(), 6U);
  EXPECT_EQ(stats_of(cluster).audits[Audited::same], 6U);
  EXPECT_TRUE(cluster.idle());
}

TEST(Audit, AnotherSlCountsOnlyIfTheSaRepeatsIt) {
  for (const bool at_random : {true, false}) {
    Cluster cluster{
        2, {.options = {.route_refresh = 1h}, .qos = {{{.service_ids = {{5, 5}}, .sl = 1}}}, .daemons = 1}};
    const Question question = kernels(with(to(cluster.host(2).gid()), {.service_id = 5}));
    cluster.host(1).resolve(question);
    cluster.host(1).resolve(question);
    uint8_t sl = 2;
    cluster.sa().tap = [&](auto&&...) {
      cluster.subnet().qos = {{{.service_ids = {{5, 5}}, .sl = at_random ? sl++ : sl}}};
    };
    cluster.pass(31s);
    EXPECT_EQ(stats_of(cluster).audits[at_random ? Audited::same : Audited::different], 1U);
  }
}

TEST(Audit, ItCanBeTurnedOffAndEndsWithItsDevice) {
  for (const bool off : {true, false}) {
    Cluster cluster{
        2, {.options = {.audit_interval = off ? std::nullopt : std::optional<Duration>{1min}}, .daemons = 1}};
    const Question question = kernels(to(cluster.host(2).gid()));
    cluster.host(1).resolve(question);
    cluster.host(1).resolve(question);
    cluster.sa().hold_replies();
    EXPECT_EQ(run_until(
                  cluster.scheduler(), [&] { return cluster.sa().held_replies() > 0; }, 31s),
              !off);
    cluster.host(1).remove_device("mlx5_0");
    cluster.sa().release_replies();
    cluster.settle();
    EXPECT_EQ(stats_of(cluster).audits[Audited::same], 0U);
  }
}

TEST(ObserveOnly, EachAnswerIsTheSasOwnAndNoneOutlivesIt) {
  Cluster cluster{2, {.options = {.observe_only = true}, .daemons = 1}};
  Host& host = cluster.host(1);
  const Question question = kernels(to(cluster.host(2).gid()));
  const auto expect_counts = [&](uint64_t miss, uint64_t same, uint64_t different) {
    EXPECT_TRUE(gives(host.resolve(question), cluster.truth(1, 2)));
    const Counters<Observed>& observed = stats_of(cluster).observed;
    EXPECT_EQ(std::tuple(observed[Observed::miss], observed[Observed::same], observed[Observed::different]),
              std::tuple(miss, same, different));
    EXPECT_EQ(cluster.sa().load[Ask::path], miss + same + different);
    cluster.pass(1s);
  };
  expect_counts(1, 0, 0);
  expect_counts(1, 1, 0);
  cluster.host(2).port().bottleneck = kRate40;
  expect_counts(1, 1, 1);
  expect_counts(1, 2, 1);
  cluster.pass(1min);
  expect_counts(2, 2, 1);
  cluster.sa().die();
  EXPECT_EQ(host.resolve(question).failure, Failure::sa_silent);
}

TEST(ObserveOnly, WhatItHasLearntOfOneServiceIsNotServedForAnother) {
  Cluster cluster{
      2, {.options = {.observe_only = true}, .qos = {{{.service_ids = {{5, 5}}, .sl = 3}}}, .daemons = 1}};
  Host& host = cluster.host(1);
  host.resolve(with(to(cluster.host(2).gid()), {.service_id = 5}));
  host.config.options.observe_only = false;
  host.reload();
  for (const PathConstraints& constraints : {PathConstraints{}, {.service_id = 6}, {.service_id = 5}}) {
    EXPECT_TRUE(
        gives(host.resolve(with(to(cluster.host(2).gid()), constraints)), cluster.truth(1, 2, constraints)));
  }
}

}  // namespace
}  // namespace acmd::sim
