// The judges and the model of the kernel, on cases that the tests make up. A judge that passed everything
// would go unnoticed.
#include "tests/sim/expect.h"
#include "tests/sim/judged/court.h"

namespace acmd::sim {
namespace {

std::string kind_of(const std::optional<Objection>& objection) {
  return objection ? objection->kind.substr(0, objection->kind.find(" (")) : "fair";
}

class JudgeTest : public testing::Test {
 protected:
  // Only node1 runs a daemon. It has long been quiet.
  JudgeTest() : court_(3, {.options = {.route_refresh = 1min}}) {
    court_.start(1);
    court_.pass(5min);
    answer_.path = *court_.cluster().truth(1, 2);
    question_ = to(answer_.path.dgid);
  }

  Sa& sa() { return court_.cluster().sa(); }
  const Bill& bill(Side side) { return sa().bill(court_.host(1).port(), side); }

  std::string verdict() {
    return kind_of(judge_answer(court_.history(), court_.witness(1), court_.host(1).config.options, question_,
                                court_.history().now(), answer_));
  }

  void move_lid() {
    court_.change([&] { court_.host(2).move_lid(); });
    court_.pass(100ms);
  }

  void reroute(Rate rate) {
    court_.change([&] { court_.host(2).port().bottleneck = rate; });
    court_.pass(100ms);
  }

  void ask_the_sa() {
    Question question = question_;
    question.force_sa = true;
    court_.ask(1, question);
    court_.pass(100ms);
  }

  SaQuery& query(std::optional<SaQuery>& place, Side side, Duration timeout = 2s) {
    return place.emplace(
        sa(), court_.cluster().subnet().wire, court_.host(1).port(), side,
        PathQuery{.sgid = answer_.path.sgid, .dgid = answer_.path.dgid, .pkey = kDefaultPKey}, timeout,
        [] {});
  }

  // Only the twin asks. The test lets time pass, and the daemon's answer is taken to come then.
  void begin_trial() {
    trial_.asked = court_.history().now();
    trial_.question = question_;
    trial_.question.asker = Asker::kernel;
    trial_.destination = answer_.path.dgid;
    query(trial_.twin, Side::twin).ask_sa();
  }

  std::string verdict_on_wait() {
    return kind_of(judge_wait(court_.history(), court_.host(1).config.options, trial_, {bill(Side::host)}));
  }

  std::string verdict_on_cost(const Account& account, const Bill& host, const Bill& twin) {
    return kind_of(judge_cost(court_.history(), 1, account, host, twin, 30us));
  }

  Court court_;
  Question question_;
  Answer answer_{.path_origin = PathOrigin::sa_query};
  Trial trial_{.number = 1};
};

TEST_F(JudgeTest, AnOldLidPassesForASecond) {
  move_lid();
  court_.pass(800ms);
  EXPECT_EQ(verdict(), "fair");
  court_.pass(200ms);
  EXPECT_EQ(verdict(), "old LID, or a port that has gone");
}

TEST_F(JudgeTest, IpoibMayGetNoOldLidAtAll) {
  question_.lasting = true;
  EXPECT_EQ(verdict(), "fair");
  move_lid();
  EXPECT_EQ(verdict(), "IPoIB keeps an old LID");
}

TEST_F(JudgeTest, AnOldRatePassesUntilItsLeaseEnds) {
  reroute(kRate10);
  court_.pass(59s);
  EXPECT_EQ(verdict(), "fair");
  court_.pass(1s);
  EXPECT_EQ(verdict(), "old SL, MTU, rate or partition");
}

TEST_F(JudgeTest, ANewSmEndsTheLease) {
  reroute(kRate10);
  court_.change([&] { sa().fail_over(); });
  EXPECT_EQ(verdict(), "old SL, MTU, rate or partition");
}

TEST_F(JudgeTest, AWordFromThePortEndsTheSecond) {
  move_lid();
  court_.start(2);
  court_.pass(500ms);
  EXPECT_EQ(verdict(), "old LID, or a port that has gone");
}

TEST_F(JudgeTest, AHostMayNotGoBackOnWhatTheSaHasToldIt) {
  reroute(kRate10);
  ask_the_sa();
  EXPECT_EQ(verdict(), "old SL, MTU, rate or partition");
  move_lid();
  ask_the_sa();
  EXPECT_EQ(verdict(), "old LID, or a port that has gone");
}

TEST_F(JudgeTest, TheLinksReturnEndsTheLeaseOfAnAddress) {
  question_ = to(Cluster::ip(2));
  court_.change([&] {
    court_.host(2).remove_ip(Cluster::ip(2));
    court_.host(3).add_ip(Cluster::ip(2));
  });
  EXPECT_EQ(verdict(), "fair");
  court_.change([&] { court_.host(1).unplug(); });
  court_.change([&] { court_.host(1).plug(); });
  EXPECT_EQ(verdict(), "old address");
}

TEST_F(JudgeTest, AStaleAnswerNeedsASilentSaAndMustBeItsLastWord) {
  reroute(kRate40);
  ask_the_sa();
  reroute(kRate10);
  court_.pass(1h);
  answer_.stale = true;
  EXPECT_EQ(verdict(), "stale, though the SA answers");
  court_.change([&] { sa().fall_silent(); });
  EXPECT_EQ(verdict(), "stale, though the SA answers") << "nobody has tried it";
  ask_the_sa();
  court_.pass(1s);
  EXPECT_EQ(verdict(), "old SL, MTU, rate or partition");
  answer_.path.rate.value = kRate40;
  EXPECT_EQ(verdict(), "fair");
  move_lid();
  court_.pass(1s);
  EXPECT_EQ(verdict(), "old LID, or a port that has gone");
}

TEST_F(JudgeTest, ARouteFileCountsOnlyWhileTheSaHasLatelyAgreedWithItAndNeverForALid) {
  court_.witness(1).see_file(court_.history().present());
  reroute(kRate10);
  court_.pass(1h);
  answer_.path_origin = PathOrigin::route_file;
  EXPECT_EQ(verdict(), "old SL, MTU, rate or partition");
  court_.ask(1, to(court_.host(3).gid()));
  court_.pass(1s);
  EXPECT_EQ(verdict(), "fair");
  move_lid();
  court_.pass(1s);
  EXPECT_EQ(verdict(), "old LID, or a port that has gone");
}

TEST_F(JudgeTest, AFailureNeedsACause) {
  for (const Failure failure :
       {Failure::no_path, Failure::sa_silent, Failure::port_down, Failure::not_cached}) {
    answer_.failure = failure;
    EXPECT_EQ(verdict(), "failure without a cause");
  }
  answer_.failure = Failure::no_path;
  court_.change([&] { court_.host(2).unplug(); });
  EXPECT_EQ(verdict(), "fair");
  court_.change([&] { court_.host(2).plug(); });
  court_.pass(300ms);
  answer_.conclusive = true;
  EXPECT_EQ(verdict(), "failure without a cause");
  answer_.conclusive = false;
  EXPECT_EQ(verdict(), "fair");
  court_.pass(2s);
  EXPECT_EQ(verdict(), "failure without a cause");
}

TEST_F(JudgeTest, AQuestionMayWait300MsLongerThanItsTwin) {
  court_.change([&] { sa().set_delay(1s); });
  begin_trial();
  court_.pass(1290ms);
  EXPECT_EQ(verdict_on_wait(), "fair");
  court_.pass(20ms);
  EXPECT_EQ(verdict_on_wait(), "waited longer than the twin");
}

TEST_F(JudgeTest, ALostRequestExcusesOneRepeat) {
  begin_trial();
  court_.pass(1ms);
  court_.change([&] { sa().behaviour.faults.loss = 1; });
  query(trial_.kernel, Side::host, 1h).ask_sa();
  court_.pass(1040ms);
  EXPECT_EQ(verdict_on_wait(), "fair");
  court_.pass(20ms);
  EXPECT_EQ(verdict_on_wait(), "waited longer than the twin");
}

TEST_F(JudgeTest, ADaemonMustOutlastAnSaThatIsOnlySlow) {
  court_.change([&] { sa().set_delay(3s); });
  begin_trial();
  query(trial_.kernel, Side::host).ask_sa();
  court_.pass(2200ms);
  EXPECT_EQ(verdict_on_wait(), "the kernel's question failed");
}

TEST_F(JudgeTest, NoAllowanceForUpkeepPaysForAPath) {
  EXPECT_EQ(verdict_on_cost({.events = 1}, {.paths = 3, .others = 2}, {.paths = 3}), "fair");
  EXPECT_EQ(verdict_on_cost({.events = 1}, {.paths = 4}, {.paths = 3}), "more paths than the twin");
  EXPECT_EQ(verdict_on_cost({.events = 1}, {.paths = 4, .wasted = 1}, {.paths = 3}), "fair");
  EXPECT_NE(verdict_on_cost({.events = 1}, {.paths = 3, .others = 9}, {.paths = 3}), "fair");
  EXPECT_EQ(verdict_on_cost({.events = 1}, {.paths = 1, .others = 8}, {.paths = 3}), "fair") << "hits pay";
}

TEST_F(JudgeTest, OnlyABurstMayCostATable) {
  const Bill host{.paths = 3, .tables = 1, .table_time = 1ms};
  EXPECT_NE(verdict_on_cost({.questions = 3}, host, {.paths = 3}), "fair");
  EXPECT_EQ(verdict_on_cost({.questions = Account::kBurst}, host, {.paths = 3}), "fair");
}

TEST_F(JudgeTest, OpenSmMayLogOnlyWhatTheTwinMakesItLog) {
  const PKey unshared{0x8002};
  court_.change([&] { court_.host(1).set_pkeys({kDefaultPKey, unshared}); });
  court_.ask_kernel(1, answer_.path.dgid, unshared, connection_to(1), 2s);
  court_.pass(1s);
  const std::vector<SaError> one{{SaError::Code::pkey_not_shared, answer_.path.dgid, unshared}};
  EXPECT_EQ(bill(Side::twin).errors, one);
  EXPECT_EQ(verdict_on_cost({}, {.errors = one}, {.errors = one}), "fair");
  EXPECT_EQ(verdict_on_cost({}, {.errors = one}, {}), "an error that the twin does not cause");
  EXPECT_EQ(verdict_on_cost({}, {.errors = {one[0], one[0]}}, {.errors = one}), "more errors than the twin");
}

// The figures are those of Debian's kernel against OpenSM: four connections cost 16 requests.
TEST_F(JudgeTest, TheKernelRepeatsAtATenthOfItsTimeOutAndTakesALateReply) {
  sa().set_delay(1800ms);
  query(trial_.twin, Side::twin, 5s).ask_sa();
  court_.pass(10s);
  EXPECT_EQ(trial_.twin->status(), SaQuery::Status::path);
  EXPECT_EQ(bill(Side::twin).paths, 4U);
}

TEST_F(JudgeTest, TheKernelGivesUpAfterElevenTries) {
  sa().set_delay(3s);
  const TimePoint asked = court_.history().now();
  query(trial_.twin, Side::twin).ask_sa();
  court_.pass(10s);
  EXPECT_EQ(trial_.twin->status(), SaQuery::Status::timed_out);
  EXPECT_EQ(trial_.twin->ended() - asked, 2200ms);
  EXPECT_EQ(bill(Side::twin).paths, 11U);
}

TEST_F(JudgeTest, TheKernelAsksTheSaItselfWhileTheDaemonHangs) {
  court_.hang();
  court_.ask_kernel(1, answer_.path.dgid, kDefaultPKey, kIpoibPath, kIpoibTimeout);
  court_.pass(Court::kGuardDelay - 1ms);
  EXPECT_EQ(bill(Side::host).paths, 0U);
  court_.pass(2ms);
  EXPECT_EQ(bill(Side::host).paths, 1U);
  court_.wake();
  court_.adjourn();
  EXPECT_EQ(kind_of(court_.objection()), "fair");
}

}  // namespace
}  // namespace acmd::sim
