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

}  // namespace
}  // namespace acmd::sim
