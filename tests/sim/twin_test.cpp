// What the judged schedules have found, as short scenarios. The same judges hear them.
#include "tests/sim/expect.h"
#include "tests/sim/judged/court.h"

namespace acmd::sim {
namespace {

class Twin : public testing::Test {
 protected:
  // The first two hosts run a daemon, and have long been quiet.
  void start(Layout layout = {}) {
    court_.emplace(8, std::move(layout));
    court().start(1);
    court().start(2);
    court().pass(20s);
  }

  void TearDown() override {
    court().adjourn();
    if (const auto& objection = court().objection())
      ADD_FAILURE() << objection->kind << ": " << objection->detail;
    EXPECT_GT(court().paths_given(), 0U);
  }

  Court& court() { return court_.value(); }
  Sa& sa() { return court().cluster().sa(); }
  Gid gid(size_t number) { return court().host(number).gid(); }
  size_t requests() { return sa().load[Ask::path]; }

  void connect(size_t target, uint64_t service_id = 1) {
    court().ask_kernel(1, gid(target), kDefaultPKey, connection_to(service_id), 5s);
  }
  void ask_sa(size_t target, const PathConstraints& wishes = {}) {
    Question question = with(to(gid(target)), wishes);
    question.force_sa = true;
    court().ask(1, question);
  }
  void set_rate(size_t number, Rate rate) {
    court().change([&] { court().host(number).port().bottleneck = rate; });
  }
  void set_delay(Duration delay) {
    court().change([&] { sa().set_delay(delay); });
  }
  void set_loss(double loss) {
    court().change([&] { sa().behaviour.faults.loss = loss; });
  }
  void set_qos(std::optional<std::vector<QosRule>> qos) {
    court().change([&] { court().cluster().subnet().qos = std::move(qos); });
  }

 private:
  std::optional<Court> court_;
};

TEST_F(Twin, WhatAGroupsPathCannotMeetIsAskedOfTheSa) {
  start({.options = {.route_prot = RouteProtocol::acm}});
  court().ask(1, with(to("node2"), {.mtu = Selected<Mtu>::exactly(kMtu4096)}));
}

TEST_F(Twin, TheKernelDoesNotWaitInAToolsPlaceInTheQueue) {
  start();
  set_delay(1s);
  for (size_t target = 2; target <= 8; ++target) court().ask(1, with(to(gid(target)), connection_to(1)));
  court().pass(1ms);
  connect(8);
}

TEST_F(Twin, APathDoesNotLapseWhileOnlyTheFeaturesAreAwaited) {
  start({.options = {.route_refresh = 10s}});
  connect(3, 1);
  connect(3, 2);
  court().pass(5s);
  connect(2, 1);
  court().pass(9800ms);
  set_delay(400ms);
  connect(2, 2);
}

TEST_F(Twin, AnSaThatWasSlowIsAskedAgainSoonOnceItsAnswerIsOverdue) {
  start();
  set_delay(1s);
  connect(2);
  court().pass(3s);
  set_delay({});
  court().pass(2s);
  set_loss(1);
  connect(3);
  court().pass(2600ms);
  set_loss(0);
}

TEST_F(Twin, WhatWasToldUnderAnEarlierPolicyDoesNotComeBackWithQos) {
  start({.qos = std::vector<QosRule>{{.sl = 3}}});
  connect(2);
  court().pass(1s);
  set_qos(std::nullopt);
  court().change([&] { sa().restart(); });
  court().pass(1s);
  connect(2);
  court().pass(1s);
  set_qos(std::vector<QosRule>{{.sl = 4}});
  court().change([&] { sa().restart(); });
  court().pass(1s);
  set_delay(2s);
  connect(2);
}

TEST_F(Twin, InALongOutageTheKernelFailsAsSoonAsWithNoDaemon) {
  start();
  connect(2);
  court().pass(1s);
  court().change([&] { sa().fall_silent(); });
  connect(3);
  court().pass(20s);
  connect(4);
  court().pass(20s);
  court().change([&] { sa().resume(); });
}

TEST_F(Twin, AnSaThatWasSlowIsFoundToBeOutToo) {
  start();
  set_delay(4500ms);
  connect(2);
  court().pass(30s);
  court().change([&] { sa().fall_silent(); });
  connect(3);
  court().pass(15s);
  EXPECT_TRUE(court().host(1).sa_client().out());
  court().change([&] { sa().resume(); });
}

TEST_F(Twin, WhileTheSaIsOutAKnownPathCostsAProbeAndNoRequest) {
  start();
  connect(2);
  court().pass(2min);
  court().change([&] { sa().fall_silent(); });
  connect(2);
  court().pass(5s);
  connect(2);
  court().pass(1100ms);
  const size_t before = requests();
  Question at_once = with(to(gid(2)), connection_to(1));
  at_once.no_delay = true;
  const Answer answer = court().host(1).resolve(at_once);
  EXPECT_TRUE(answer.ok() && answer.stale) << describe(answer);
  EXPECT_EQ(requests(), before);
  court().change([&] { sa().resume(); });
}

TEST_F(Twin, AHangOfOursIsNotTakenForASlowSa) {
  start();
  set_delay(100ms);
  court().ask(1, to(gid(2)));
  court().ask(1, to(gid(3)));
  court().pass(1ms);
  court().hang();
  court().pass(20s);
  court().wake();
  court().pass(1s);
  EXPECT_EQ(court().paths_given(), 2U);
  EXPECT_LT(court().host(1).sa_client().timeout(), 10s);
}

TEST_F(Twin, AnAnswerToALidThatThisPortHadOnlyForAMomentIsNotServed) {
  start();
  Host& host = court().host(1);
  const Lid first = host.lid();
  court().delay_events(1, 50ms);
  court().change([&] { host.move_lid(); });
  court().ask(1, to(gid(2)));
  ask_sa(3);
  court().hang();
  court().pass(1s);
  court().change([&] {
    court().cluster().subnet().set_lid(host.port(), first);
    host.notice(PortEvent::changed);
  });
  court().pass(1s);
  court().wake();
}

TEST_F(Twin, RequestsThatAShortOutageHasLostAreNoSignOfACrowd) {
  start({.qos = std::vector<QosRule>{}});
  set_delay(400ms);
  set_loss(1);
  for (uint64_t service = 1; service <= 30; ++service) connect(2, service);
  court().pass(300ms);
  set_loss(0);
}

TEST_F(Twin, ALateAnswerOnTheFeaturesCounts) {
  start();
  set_delay(1200ms);
  court().change([&] { sa().restart(); });
  connect(2);
  court().pass(100ms);
  set_qos(std::vector<QosRule>{{.service_ids = ServiceIdRange{7, 7}, .sl = 3}});
  court().pass(5s);
  connect(2, 7);
}

TEST_F(Twin, ASecondRequestIsNotOneThatIsKnownToBeOutdated) {
  start();
  set_delay(4s);
  connect(2, 1);
  court().pass(1100ms);
  connect(2, 2);
  court().pass(100ms);
  court().change([&] { court().host(2).move_lid(); });
  court().pass(100ms);
  connect(2, 3);
  court().pass(4500ms);
  EXPECT_GT(court().paths_given(), 0U);
}

TEST_F(Twin, TheFirstQuestionInALongSilenceStillGetsAKnownPath) {
  start();
  connect(2);
  court().pass(2min);
  court().change([&] { sa().fall_silent(); });
  connect(3);
  court().pass(40s);
  const size_t before = court().paths_given();
  connect(2);
  court().pass(300ms);
  EXPECT_EQ(court().paths_given(), before + 1);
  court().change([&] { sa().resume(); });
}

TEST_F(Twin, AnOwnersDeadDaemonCostsOneTry) {
  start();
  Question question = to(court().host(2).port().interfaces.front().address);
  question.asker = Asker::librdmacm;
  court().ask(1, question);
  court().pass(2min);
  court().change([&] { court().host(1).kernel.flush(); });
  court().crash(2);
  const size_t before = court().paths_given();
  court().ask(1, question);
  court().pass(110ms);
  EXPECT_EQ(court().paths_given(), before + 1);
}

TEST_F(Twin, AQuestionDoesNotWaitOutASlowSaForTheFeaturesAlone) {
  start({.options = {.route_refresh = 10s}});
  connect(3, 1);
  court().pass(5s);
  connect(2, 1);
  court().pass(1s);
  set_rate(2, kRate10);
  court().pass(5s);
  set_delay(500ms);
  ask_sa(2, {.mtu = Selected<Mtu>::exactly(kMtu4096)});
  court().pass(1ms);
  const size_t before = court().paths_given();
  connect(2, 2);
  court().pass(800ms);
  EXPECT_EQ(court().paths_given(), before + 2);
}

TEST_F(Twin, TheRepeatsThatTellARandomSlAreLearntToo) {
  start({.qos = std::vector<QosRule>{{.sl = 1}}});
  court().write_files(1, /*routes=*/true, /*hosts=*/false);
  court().reload(1);
  court().ask(1, to(gid(3)));
  court().pass(1s);
  set_qos(std::vector<QosRule>{{.sl = 2}});
  set_delay(10ms);
  ask_sa(2);
  court().pass(1ms);
  set_rate(2, kRate10);
  court().pass(500ms);
  court().ask(1, to(gid(2)));
}

}  // namespace
}  // namespace acmd::sim
