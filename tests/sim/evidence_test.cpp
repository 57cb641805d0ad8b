// What the judged schedules have found: evidence that one part of the daemon had, and another did not use.
#include "tests/sim/expect.h"
#include "trust/path_trust.h"

namespace acmd::sim {
namespace {

constexpr PKey kBlue{0x8002};

std::vector<QosRule> service_1_on_sl_3() { return {{.service_ids = ServiceIdRange{1, 1}, .sl = 3}}; }

// Only node1 runs a daemon, so that nobody announces a move.
Layout alone_in_two_partitions() {
  return {.daemons = 1, .prepare = [](Host& host, size_t) { host.set_pkeys({kDefaultPKey, kBlue}); }};
}

Question in_blue(Question question) {
  question.pkey = kBlue;
  return question;
}

TEST(Evidence, ALidThatTheSaGivesInOnePartitionCountsInTheOthers) {
  for (const bool force_sa : {false, true}) {
    Cluster cluster{2, alone_in_two_partitions()};
    Question question = to(cluster.host(2).gid());
    ASSERT_TRUE(cluster.host(1).resolve(question).ok());
    cluster.pass(1s);
    cluster.host(2).move_lid();
    Question other = in_blue(question);
    other.force_sa = force_sa;
    ASSERT_EQ(cluster.host(1).resolve(other).path.dlid, cluster.host(2).lid());
    EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
  }
}

TEST(Evidence, NoPathForOneServiceCountsForAll) {
  Cluster cluster{2, {.qos = service_1_on_sl_3(), .daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(1).resolve(with(question, {.service_id = 1}));
  cluster.host(2).unplug();
  for (const uint64_t id : {2, 1}) {
    EXPECT_EQ(cluster.host(1).resolve(with(question, {.service_id = id})).failure, Failure::no_path) << id;
  }
}

TEST(Evidence, TwoAnswersThatThereIsNoPathDoNotHideEachOther) {
  Cluster cluster{2, {.qos = service_1_on_sl_3(), .daemons = 1}};
  cluster.host(2).unplug();
  for (int i = 0; i < 10; ++i) {
    const Question question = with(to(cluster.host(2).gid()), {.service_id = i % 2});
    ASSERT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
  }
  EXPECT_EQ(cluster.sa().load[Ask::path], 2U);
}

TEST(Evidence, NoPathUnderAConstraintDoesNotHideThatThePortHasGone) {
  Cluster cluster{2, {.daemons = 1}};
  const Question plain = to(cluster.host(2).gid());
  const Question narrow = with(plain, {.mtu = Selected<Mtu>::exactly(kMtu1024)});
  ASSERT_TRUE(cluster.host(1).resolve(narrow).ok());
  cluster.pass(2s);
  cluster.host(2).unplug();
  cluster.reset_counts();
  for (const Question& question : {plain, narrow, plain}) {
    EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
    cluster.pass(1ms);
  }
  EXPECT_EQ(cluster.sa().load[Ask::path], 2U);
}

TEST(Evidence, UnderAnLmcANewSlByLidSpeaksAgainstThePathByGid) {
  Cluster cluster{2, {.qos = service_1_on_sl_3(), .lmc = 1, .daemons = 1}};
  Host& host = cluster.host(1);
  const Question by_gid = with(to(cluster.host(2).gid()), {.service_id = 1});
  ASSERT_EQ(host.resolve(by_gid).path.sl, 3);
  cluster.subnet().qos = std::vector<QosRule>{};
  cluster.pass(2min);
  ASSERT_EQ(host.resolve(with(to(cluster.host(2).lid()), {.service_id = 1})).path.sl, 0);
  cluster.sa().die();
  EXPECT_FALSE(host.resolve(by_gid).ok());
}

TEST(Evidence, APeerThatIsBackAtItsLastKnownLidSpeaksAgainstTheMap) {
  const PortInfo port = adapter();
  const Term lease{1min};
  PathTrust trust{port, lease};
  const Place known{Gid{port.gid.prefix, {7}}, Lid{11}, kDefaultPKey};
  const TimePoint head = TimePoint{} + 1h;
  const Candidate mapped{.path = {.dgid = known.gid, .dlid = Lid{10}},
                         .origin = PathOrigin::fabric_map,
                         .as_of = head,
                         .shown = head};
  const Demand demand{kDefaultPKey, head + 400ms};
  trust.note(observed::Presence{known, head - 30s});
  EXPECT_EQ(trust.judge(mapped, demand).reason, Reason::fresh);
  trust.note(observed::Presence{known, head + 200ms, /*hearsay=*/true});
  EXPECT_EQ(trust.judge(mapped, demand).reason, Reason::moved);
}

TEST(Evidence, APathToALidThatAnotherPeerHasTakenBackIsNotServed) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  const auto swap_lids = [&] {
    const Lid second = cluster.host(2).lid();
    cluster.subnet().set_lid(cluster.host(2).port(), cluster.host(3).lid());
    cluster.subnet().set_lid(cluster.host(3).port(), second);
  };
  const auto speaks = [&](size_t n) {
    hear(host, peer_request(Cluster::name(n), "ghost").encode(),
         {cluster.host(n).gid(), cluster.host(n).lid(), 7});
    cluster.pass(1ms);
  };
  speaks(2);
  speaks(3);
  swap_lids();
  speaks(2);
  ASSERT_TRUE(gives(host.resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
  swap_lids();
  speaks(3);
  cluster.pass(kPresenceLease);
  EXPECT_TRUE(gives(host.resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
}

TEST(Evidence, AnAddressThatPassesThroughThisHostIsFoundAtItsNextOwner) {
  Cluster cluster{2};
  const Address floating = address("10.0.7.7");
  const Asked asked = cluster.host(1).ask(to(floating));
  cluster.pass(1ms);
  cluster.host(1).add_ip(floating);
  cluster.host(1).remove_ip(floating);
  cluster.host(2).add_ip(floating);
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
}

TEST(Evidence, APartitionThatAHostWasNeverKnownInSaysNothingAgainstIt) {
  Cluster cluster{2, alone_in_two_partitions()};
  cluster.host(2).set_pkeys({kDefaultPKey});
  const Question question = to(cluster.host(2).gid());
  ASSERT_TRUE(cluster.host(1).resolve(question).ok());
  cluster.pass(1s);
  ASSERT_EQ(cluster.host(1).resolve(in_blue(question)).failure, Failure::no_path);
  EXPECT_TRUE(cluster.host(1).resolve(question).path_cached);
}

TEST(Evidence, ALidThatTheSaGivesCountsAgainstAPeersOlderWord) {
  Cluster cluster{2, {.options = {.route_prot = RouteProtocol::acm}}};
  ASSERT_EQ(cluster.host(1).resolve("node2").path_origin, PathOrigin::group);
  cluster.pass(1s);
  cluster.subnet().peer_faults.loss = 1;
  cluster.host(2).move_lid();
  cluster.pass(1s);
  cluster.subnet().peer_faults = {};
  ASSERT_EQ(cluster.host(1).resolve(to(cluster.host(2).gid())).path.dlid, cluster.host(2).lid());
  EXPECT_EQ(cluster.host(1).resolve("node2").path.dlid, cluster.host(2).lid());
}

TEST(Evidence, APathToAPortEndsTheMemoryThatThereWasNone) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(2).unplug();
  ASSERT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
  cluster.host(2).plug();
  ASSERT_TRUE(cluster.host(1).resolve(with(question, {.mtu = wish<Mtu>("1024")})).ok());
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 2)));
}

TEST(Evidence, AQuestionThatWaitsForANewOwnerSeesThatTheOldOneIsBack) {
  Cluster cluster{2};
  ASSERT_TRUE(cluster.host(1).resolve({.destination = address("node2"), .gid_only = true}).ok());
  cluster.pass(5s);
  cluster.subnet().peer_faults.loss = 1;
  cluster.host(2).unplug();
  const Asked asked = cluster.host(1).ask("node2");
  cluster.pass(10ms);
  cluster.host(2).plug();
  ASSERT_TRUE(
      cluster.host(1).resolve({.destination = Address{cluster.host(2).gid()}, .force_sa = true}).ok());
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
}

TEST(Evidence, APathThatComesBeforeTheEventOfOurNewLidIsNotKept) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.subnet().set_lid(cluster.host(1).port(), cluster.subnet().unused_lid());
  ASSERT_EQ(cluster.host(1).resolve(question).path.slid, cluster.host(1).lid());
  cluster.sa().die();
  cluster.host(1).notice(PortEvent::changed);
  EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::sa_silent);
}

TEST(Evidence, AnSlFromBeforeAnythingWasKnownOfQosIsNotSharedOnceThatIsOff) {
  for (const bool sa_dies : {false, true}) {
    Cluster cluster{2, {.qos = std::vector<QosRule>{{.sl = 3}}, .daemons = 0}};
    Host& host = cluster.host(1);
    host.start();
    const Question question = to(cluster.host(2).gid());
    ASSERT_EQ(host.resolve(question).path.sl, 3);
    ASSERT_EQ(cluster.sa().load[Ask::features], 0U);
    cluster.subnet().qos.reset();
    cluster.pass(1s);
    if (sa_dies) cluster.sa().die();
    const Answer answer = host.resolve(with(question, {.service_id = 1}));
    EXPECT_TRUE(sa_dies ? !answer.ok() : answer.ok() && answer.path.sl == 0) << sa_dies;
  }
}

TEST(Evidence, AFlushForgetsWhetherThereIsQos) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = with(to(cluster.host(2).gid()), {.service_id = 1});
  ASSERT_EQ(cluster.host(1).resolve(question).path.sl, 0);
  cluster.subnet().qos = service_1_on_sl_3();
  cluster.host(1).resolver().flush();
  EXPECT_EQ(cluster.host(1).resolve(question).path.sl, 3);
}

TEST(Evidence, AReplyFromBeforeAFlushIsNotServedAfterIt) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().hold_replies();
  const Asked asked = cluster.host(1).ask(to(cluster.host(2).gid()));
  cluster.pass(1ms);
  cluster.host(2).port().bottleneck = kRate10;
  cluster.host(1).resolver().flush();
  cluster.sa().release_replies();
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
}

TEST(Evidence, ALoopbackPathHasThePolicysSlUnderRouteProtAcmToo) {
  Cluster cluster{1, {.options = {.route_prot = RouteProtocol::acm}, .qos = service_1_on_sl_3()}};
  EXPECT_EQ(cluster.host(1).resolve(with(to("node1"), {.service_id = 1})).path.sl, 3);
}

}  // namespace
}  // namespace acmd::sim
