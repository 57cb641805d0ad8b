// What a question waits, and what it costs the SA, on a bad day.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

// As rdma_cm asks, with its rank's port in the service ID.
Question of_rank(Cluster& cluster, uint64_t rank, size_t target = 2) {
  return {.destination = Address{cluster.host(target).gid()},
          .constraints = {.service_id = 0x1060000 + rank, .qos_class = 0},
          .asker = Asker::kernel,
          .requester = Requester::kernel()};
}

TEST(SlowSa, OnePeerCostsOneRoundTripAndThenHits) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 1800ms;
  EXPECT_LT(cluster.host(1).ask(of_rank(cluster, 0)).took(), 1801ms);
  for (uint64_t rank = 1; rank < 4; ++rank) {
    const Asked asked = cluster.host(1).ask(of_rank(cluster, rank));
    EXPECT_TRUE(asked.answer().path_cached);
    EXPECT_LT(asked.took(), rank == 1 ? 51ms : 1ms);
  }
  EXPECT_LE(cluster.sa().load.total(), 6U);
}

TEST(SlowSa, AllRanksShareOneRequestAndItsRoundTripThoughTheFeaturesAreOld) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.pass(1h);
  cluster.sa().behaviour.reply_delay = 3s;
  std::vector<Asked> ranks;
  for (uint64_t rank = 0; rank < 64; ++rank, cluster.pass(1ms))
    ranks.push_back(cluster.host(1).ask(of_rank(cluster, rank)));
  for (const Asked& each : ranks) {
    EXPECT_TRUE(gives(each.answer(), cluster.truth(1, 2)));
    EXPECT_LT(each.took(), 3001ms);
  }
  EXPECT_LE(cluster.sa().load.total(), 8U);
}

TEST(SlowSa, AFlushGivesAWaitingQuestionNoSecondDetour) {
  Cluster cluster{4, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 2s;
  const std::vector<Asked> in_the_window = ask_for_gids(cluster, 1, 3, 4);
  const Asked asked = cluster.host(1).ask(of_rank(cluster, 0));
  cluster.pass(190ms);
  cluster.host(1).resolver().flush();
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_LT(asked.took(), 2250ms);
}

TEST(SlowSa, AQuestionThatLeavesItsRequestToLookForANewOwnerIsStillAnswered) {
  Cluster cluster{2};
  Host& host = cluster.host(1);
  // Its probes then go beside the request, and wake the question.
  cluster.host(2).port().answers_probes = false;
  for (int i = 0; i < 2; ++i, cluster.pass(3s)) ASSERT_TRUE(host.resolve("node2").ok());
  cluster.host(2).unplug();
  cluster.sa().behaviour.reply_delay = 1800ms;
  const Asked first = host.ask(to(cluster.host(2).gid()));
  cluster.pass(1750ms);
  const Asked second = host.ask(to("node2"));
  cluster.pass(1min);
  ASSERT_TRUE(second.done());
  EXPECT_FALSE(second.answer().ok());
}

TEST(SlowSa, RanksDoNotShareAnAnswerOnceQosHasComeUnseen) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.subnet().qos = {{.service_ids = ServiceIdRange{0x1060000, 0x1060000}, .sl = 3}};
  cluster.pass(1h);
  const Asked first = cluster.host(1).ask(of_rank(cluster, 0));
  const Asked second = cluster.host(1).ask(of_rank(cluster, 1));
  EXPECT_EQ(first.answer().path.sl, 3);
  EXPECT_EQ(second.answer().path.sl, 0);
}

TEST(SlowSa, ManyDestinationsWaitNoLongerThanOneAndTheDetour) {
  Cluster cluster{30, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 2s;
  std::vector<Asked> asked;
  for (size_t n = 2; n <= cluster.size(); ++n) asked.push_back(cluster.host(1).ask(of_rank(cluster, 0, n)));
  for (const Asked& each : asked) EXPECT_LT(each.took(), 2300ms);
}

TEST(SlowSa, ALateSharerIsNotGivenAPortThatHasGoneMeanwhile) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 3s;
  const Asked first = cluster.host(1).ask(of_rank(cluster, 0));
  cluster.pass(10ms);
  cluster.host(2).unplug();
  cluster.pass(2s);
  const Asked second = cluster.host(1).ask(of_rank(cluster, 1));
  EXPECT_EQ(second.answer().failure, Failure::no_path);
  EXPECT_LT(second.took(), 3300ms);
}

TEST(SlowSa, AnAnswerThatComesAfterItsAskerHasLeftIsKept) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 12s;
  EXPECT_EQ(cluster.host(1).resolve(of_rank(cluster, 0)).failure, Failure::sa_silent);
  cluster.pass(12s);
  EXPECT_TRUE(cluster.host(1).resolve(of_rank(cluster, 1)).path_cached);
}

TEST(SlowSa, AClientThatPollsWithNoDelayHasOneQuestionOpen) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().set_delay(5s);
  Question question = to(cluster.host(2).gid());
  question.no_delay = true;
  for (int poll = 0; poll < 8; ++poll) {
    EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::not_cached);
    cluster.pass(500ms);
  }
  EXPECT_EQ(cluster.host(1).resolver().open_questions(), 1U);
}

TEST(SlowSa, AnOldPathIsServedAfterASecondIfItsDestinationAnswers) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.host(1).resolve(of_rank(cluster, 0));
  cluster.pass(2min);
  cluster.sa().behaviour.reply_delay = 5s;
  const Asked asked = cluster.host(1).ask(of_rank(cluster, 0));
  EXPECT_TRUE(asked.answer().stale);
  EXPECT_LT(asked.took(), 1001ms);
}

TEST(Cost, AJobAtAnyPeriodCostsNoMoreThanWithNoDaemon) {
  for (const Duration period : {Duration{20s}, Duration{50s}, Duration{70s}}) {
    for (const uint64_t ranks : {1, 2, 8}) {
      Cluster cluster{2, {.daemons = 1}};
      uint64_t questions = 0;
      for (int job = 0; job < 40; ++job, cluster.pass(period)) {
        std::vector<Asked> asked;
        while (asked.size() < ranks) asked.push_back(cluster.host(1).ask(of_rank(cluster, questions++)));
        for (const Asked& each : asked) ASSERT_TRUE(each.answer().ok());
      }
      EXPECT_LE(cluster.sa().load.total(), questions) << human(period) << ", ranks: " << ranks;
    }
  }
}

TEST(Cost, OnAFabricThatAnswersNoProbeOnlyTheFirstFewWait) {
  Cluster cluster{12,
                  {.daemons = 1, .prepare = [](Host& host, size_t) { host.port().answers_probes = false; }}};
  for (size_t n = 2; n <= cluster.size(); ++n) cluster.host(1).resolve(of_rank(cluster, 0, n));
  cluster.pass(2s);
  cluster.reset_counts();
  size_t waits = 0;
  for (size_t n = 2; n <= cluster.size(); ++n)
    waits += cluster.host(1).ask(of_rank(cluster, 0, n)).took() > 1ms ? 1 : 0;
  EXPECT_EQ(waits, 4U);
  EXPECT_EQ(cluster.sa().load.total(), 11U);
  cluster.settle();
  EXPECT_EQ(cluster.host(1).resolver().ports().at(0).ignored_probes, 5U) << "after four, it backs off";
}

// OpenSM would log an error for each port outside the partition.
TEST(Cost, ATenantFetchesNoTable) {
  constexpr PKey kTenant{0x8002};
  Cluster cluster{100, {.daemons = 1, .prepare = [&](Host& host, size_t) {
                          host.set_pkeys({kDefaultPKey, kTenant});
                        }}};
  for (size_t n = 2; n <= cluster.size(); ++n) {
    Question question = of_rank(cluster, 0, n);
    question.pkey = kTenant;
    ASSERT_TRUE(cluster.host(1).resolve(question).ok());
  }
  EXPECT_EQ(cluster.sa().load.total(), 99U);
}

TEST(Cost, ObservingAChangedPathIsOneRequest) {
  Cluster cluster{2, {.options = {.observe_only = true}, .daemons = 1}};
  cluster.host(1).resolve(of_rank(cluster, 0));
  cluster.settle();
  cluster.reset_counts();
  cluster.host(2).move_lid();
  for (uint64_t turn = 1; turn <= 3; ++turn, cluster.pass(300ms)) {
    EXPECT_EQ(cluster.host(1).resolve(of_rank(cluster, turn)).path.dlid, cluster.host(2).lid());
    EXPECT_EQ(cluster.sa().load.total(), turn);
  }
}

}  // namespace
}  // namespace acmd::sim
