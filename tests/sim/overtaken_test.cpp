// What is on its way, or waits in a file, while newer evidence comes. The newer wins.
#include "mcast/held_group.h"
#include "tests/map/rig/map_rig.h"
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

const Address& roaming_ip() {
  static const Address ip = address("10.0.7.7");
  return ip;
}

void hand_over(Cluster& cluster, size_t owner, size_t heir) {
  cluster.host(owner).remove_ip(roaming_ip());
  cluster.host(heir).add_ip(roaming_ip());
}

// Host 1's routes as they are now. Calling the result loads them.
auto route_file_of(Cluster& cluster) {
  std::vector<RouteEntry> routes;
  for (size_t n = 2; n <= cluster.size(); ++n)
    routes.push_back({cluster.host(n).gid().guid, cluster.host(n).lid(), 0, kMtu4096, kRate100});
  return [&host = cluster.host(1), routes, written = cluster.scheduler().now()] {
    host.resolver().preload_routes(host.port().info.id, routes, written);
  };
}

Question verified(Question question) {
  question.force_sa = true;
  return question;
}

// Lets time pass until the SA has made one more reply, which it holds back.
void await_held_reply(Cluster& cluster) {
  const size_t before = cluster.sa().held_replies();
  ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return cluster.sa().held_replies() > before; }));
}

TEST(Overtaken, APeersReplyFromBeforeAFlushOrANewSmIsNotServed) {
  const std::array<void (*)(Cluster&), 2> events{
      [](Cluster& cluster) { cluster.host(1).resolver().flush(); },
      [](Cluster& cluster) { cluster.host(1).notice(PortEvent::reregister); }};
  for (const auto& event : events) {
    Cluster cluster{3, {.options = {.addr_fallback = {.neighbour = false}}}};
    cluster.host(2).add_ip(roaming_ip());
    cluster.pass(5min);
    cluster.host(3).crash();
    cluster.reset_counts();
    const Asked asked = cluster.host(1).ask(to(roaming_ip()));
    ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return cluster.subnet().unicasts == 2; }));
    cluster.pass(1us);
    hand_over(cluster, 2, 3);
    cluster.host(3).start();
    event(cluster);
    EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3))) << "event " << &event - events.data();
  }
}

TEST(Overtaken, TheKernelsEntryFromBeforeANewSmDoesNotEndALookUp) {
  Cluster cluster{3, {.options = {.route_prot = RouteProtocol::acm}, .daemons = 1}};
  cluster.host(2).add_ip(roaming_ip());
  cluster.host(1).kernel.ping(roaming_ip());
  const Asked asked = cluster.host(1).ask(to(roaming_ip()));
  cluster.pass(1ms);
  hand_over(cluster, 2, 3);
  cluster.sa().fail_over();
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
}

TEST(Overtaken, AHostsFileThatIsWrittenWhileAQuestionWaitsForItsPathCounts) {
  Cluster cluster{3, {.daemons = 1}};
  cluster.host(2).add_ip(roaming_ip());
  cluster.sa().hold_replies();
  const Asked asked = cluster.host(1).ask(to(roaming_ip()));
  await_held_reply(cluster);
  hand_over(cluster, 2, 3);
  cluster.host(1).resolver().preload_hosts({{roaming_ip(), cluster.host(3).gid()}},
                                           cluster.scheduler().now());
  cluster.sa().release_replies();
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
}

TEST(Overtaken, AnAddressThatWasOursBeforeThePortCameUpCountsAgainstTheHostsFile) {
  Cluster cluster{3, {.daemons = 0}};
  Host& host = cluster.host(1);
  cluster.host(2).add_ip(roaming_ip());
  host.unplug();
  host.start();
  host.resolver().preload_hosts({{roaming_ip(), cluster.host(2).gid()}}, cluster.scheduler().now());
  cluster.pass(1s);
  hand_over(cluster, 2, 1);
  hand_over(cluster, 1, 3);
  host.plug();
  EXPECT_TRUE(gives(host.resolve(to(roaming_ip())), cluster.truth(1, 3)));
}

TEST(Overtaken, WhatTheKernelLearnsWhileNobodyAsksCountsAgainstTheHostsFile) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  cluster.host(2).add_ip(roaming_ip());
  host.resolver().preload_hosts({{roaming_ip(), cluster.host(2).gid()}}, cluster.scheduler().now());
  cluster.pass(1h);
  host.kernel.ping(Cluster::ip(2));
  hand_over(cluster, 2, 3);
  host.kernel.ping(roaming_ip());
  cluster.pass(1h);
  host.kernel.flush();
  EXPECT_TRUE(gives(host.resolve(to(roaming_ip())), cluster.truth(1, 3)));

  host.resolver().preload_hosts({{address("node2"), cluster.host(2).gid()}}, cluster.scheduler().now());
  cluster.pass(1h);
  host.kernel.ping(Cluster::ip(2));
  EXPECT_FALSE(host.kernel.followed()) << "the kernel knows no names";
}

TEST(Overtaken, ALineOfTheHostsFileIsConfirmedOnceAfterTheKernelHasFoundNoOwner) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  cluster.host(2).add_ip(roaming_ip());
  host.resolver().preload_hosts({{roaming_ip(), cluster.host(2).gid()}}, cluster.scheduler().now());
  cluster.pass(1s);
  cluster.host(2).remove_ip(roaming_ip());
  host.kernel.ping(roaming_ip());
  EXPECT_EQ(host.resolve(to(roaming_ip())).address_origin, AddressOrigin::hosts_file);
  EXPECT_EQ(host.resolver().stats().activity[Activity::peer_request], 0U);
  const size_t broadcasts = host.kernel.broadcasts;
  cluster.pass(10s);  // Its own solicitation fails too.
  EXPECT_TRUE(host.resolve(to(roaming_ip())).address_cached);
  EXPECT_EQ(host.kernel.broadcasts, broadcasts);

  cluster.pass(1min);
  host.kernel.ping(roaming_ip());
  cluster.host(3).add_ip(roaming_ip());
  EXPECT_TRUE(gives(host.resolve(to(roaming_ip())), cluster.truth(1, 3)));
}

TEST(Overtaken, AVerifiedPathCountsAgainstARouteFileThatIsReadLater) {
  Cluster cluster{3, {.daemons = 1}};
  const auto load = route_file_of(cluster);
  cluster.pass(1h);
  cluster.host(2).port().bottleneck = kRate40;
  cluster.host(1).resolve(verified(to(cluster.host(2).gid())));
  load();
  cluster.host(1).resolve(to(cluster.host(3).gid()));
  EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
}

TEST(Overtaken, AVerifiedPathCountsAgainstAMapThatIsFetchedLater) {
  Cluster cluster{3, {.daemons = 1}};
  MapRig rig{cluster};
  rig.start();
  rig.await_whole();
  rig.serve(cluster.host(1));
  cluster.pass(5s);
  cluster.host(2).port().bottleneck = kRate40;
  cluster.host(1).resolve(verified(to(cluster.host(2).gid())));
  ASSERT_EQ(cluster.host(1).resolve(to(cluster.host(3).gid())).path_origin, PathOrigin::fabric_map);
  EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
}

TEST(Overtaken, AVerifiedLidCorrectsThePortThatTheSaNamesThoughItsFunctionsShareIt) {
  Cluster cluster{3, {.daemons = 1}};
  cluster.subnet().share_lid(cluster.host(2).port(), cluster.host(3).port());
  cluster.host(1).resolve(to(cluster.host(2).gid()));
  cluster.host(1).resolve(with(to(cluster.host(3).gid()), {.mtu = wish<Mtu>("1024")}));
  cluster.host(2).port().bottleneck = kRate40;
  ASSERT_EQ(cluster.host(1).resolve(verified(to(cluster.host(2).lid()))).path.dgid, cluster.host(2).gid());
  EXPECT_TRUE(gives(cluster.host(1).resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
}

TEST(Overtaken, AnAnswerCountsAgainstARouteFileThatWasWrittenWhileItsQuestionWasOnTheWay) {
  Cluster cluster{3, {.daemons = 1}};
  const Asked asked = cluster.host(1).ask(to(cluster.host(2).gid()));
  cluster.pass(1us);
  const auto load = route_file_of(cluster);
  cluster.host(2).unplug();
  ASSERT_EQ(asked.answer().failure, Failure::no_path);
  cluster.pass(1h);
  load();
  cluster.host(1).resolve(to(cluster.host(3).gid()));
  EXPECT_EQ(cluster.host(1).resolve(to(cluster.host(2).gid())).failure, Failure::no_path);
}

// Host 2 moves and says so, each time that the SA has made a reply and so many times in all.
Answer answer_after_moves(Cluster& cluster, int moves) {
  Host& far = cluster.host(2);
  cluster.sa().hold_replies();
  const Asked asked = cluster.host(1).ask(to(far.gid()));
  for (int move = 0; move < moves; ++move) {
    run_until(cluster.scheduler(), [&] { return cluster.sa().held_replies() > 0 || asked.done(); });
    if (asked.done()) break;
    far.move_lid();
    hear(cluster.host(1), peer_request("node2", "ghost").encode(), {far.gid(), far.lid(), 7});
    cluster.sa().release_replies();
    cluster.sa().hold_replies();
  }
  cluster.sa().release_replies();
  return asked.answer();
}

TEST(Overtaken, TheSaIsAskedAgainEachTime) {
  Cluster cluster{2, {.daemons = 1}};
  const Answer answer = answer_after_moves(cluster, 3);
  EXPECT_TRUE(gives(answer, cluster.truth(1, 2)));
}

TEST(Overtaken, APortThatNeverStaysPutGetsARefusalAndCostsTheSaLittle) {
  Cluster cluster{2, {.daemons = 1}};
  EXPECT_EQ(answer_after_moves(cluster, 100).failure, Failure::sa_refused);
  EXPECT_LE(cluster.sa().load[Ask::path], 5U);
}

TEST(Overtaken, ATrapAfterTheAnswerCountsWhileTheQuestionStillWaitsForTheFeatures) {
  Cluster cluster{2, {.options = {.sa_traps = true}, .daemons = 1}};
  cluster.pass(5min);
  Question question = to(cluster.host(2).gid());
  question.unhinted = true;
  cluster.host(1).port().tap_sa_requests = [&](Bytes message) {
    const bool features = SaMessage::parse(message).value().header.attribute == SaAttribute::class_port_info;
    cluster.sa().behaviour.faults.loss = features && cluster.sa().load[Ask::path] == 0 ? 1 : 0;
  };
  const Asked asked = cluster.host(1).ask(question);
  cluster.pass(10ms);
  ASSERT_EQ(cluster.sa().load[Ask::path], 1U);
  ASSERT_FALSE(asked.done());
  cluster.host(2).unplug();
  EXPECT_EQ(asked.answer().failure, Failure::no_path);
}

TEST(Overtaken, ANewSmAfterTheWaitForItsFeaturesDeclinesNobody) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.pass(5min);
  Question question = to(cluster.host(2).gid());
  question.unhinted = true;
  const Asked asked = cluster.host(1).ask(question);
  ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return cluster.sa().load[Ask::path] == 1; }));
  cluster.pass(1us);
  cluster.host(1).resolver().flush();
  cluster.host(1).notice(PortEvent::reregister);
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
}

TEST(Overtaken, AFunctionThatMovesWithItsPortIsFoundAtTheNewLid) {
  Cluster cluster{3, {.daemons = 1}};
  Host& port = cluster.host(2);
  cluster.subnet().share_lid(port.port(), cluster.host(3).port());
  const auto speaks = [&] {
    hear(cluster.host(1), peer_request("node2", "ghost").encode(), {port.gid(), port.lid(), 7});
    cluster.pass(1ms);
  };
  speaks();
  const Question question = to(cluster.host(3).gid());
  cluster.host(1).resolve(question);
  speaks();
  ASSERT_TRUE(cluster.host(1).resolve(question).path_cached);
  port.move_lid();
  speaks();
  cluster.pass(kPresenceLease);
  EXPECT_TRUE(gives(cluster.host(1).resolve(question), cluster.truth(1, 3)));
}

TEST(Overtaken, ALateWordOfTheOldOwnerBringsNoLineOfTheHostsFileBack) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  host.resolver().preload_hosts({{roaming_ip(), cluster.host(2).gid()}}, cluster.scheduler().now());
  cluster.host(3).add_ip(roaming_ip());
  for (const size_t n : {3, 2}) {
    cluster.pass(1ms);
    hear(host, peer_request("10.0.7.7", "ghost").encode(), {cluster.host(n).gid(), cluster.host(n).lid(), 7});
  }
  cluster.pass(1h);
  EXPECT_TRUE(gives(host.resolve(to(roaming_ip())), cluster.truth(1, 3)));
}

TEST(Overtaken, AnUnansweredJoinIsNotUndoneJustBeforeItIsRepeated) {
  Cluster cluster{1, {.daemons = 0}};
  cluster.sa().fall_silent();
  cluster.host(1).start();
  run_until(cluster.scheduler(), [&] { return cluster.sa().load[Ask::join] > 0; });
  cluster.pass(cluster.host(1).sa_client().timeout() + 10ms);
  for (int restart = 0; restart < 20; ++restart) {
    cluster.sa().restart([&] { cluster.sa().behaviour.queue_limit = 0; });
    cluster.pass(cluster.host(1).sa_client().timeout() + 300ms);
  }
  EXPECT_EQ(cluster.sa().load[Ask::leave], 0U) << "it could reach the SA after the next join";
}

TEST(Overtaken, AJoinIsRepeatedWhereATryOfTheLeaveBeforeItMayStillBeOnItsWay) {
  Cluster cluster{1};
  Host& host = cluster.host(1);
  const MemberRecord join{.mgid = Gid{0xFF15'0000'0000'0000, {7}},
                          .mtu = Selected<Mtu>::exactly(kMtu1024),
                          .pkey = kDefaultPKey,
                          .rate = Selected<Rate>::exactly(kRate10)};
  std::optional<HeldGroup> held;
  const auto hold = [&] {
    held.emplace(*host.resolver().memberships(host.port().info.id), join, member_mask::kCreate, [] {});
    ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return held.value().record().has_value(); }));
  };
  hold();
  cluster.sa().fall_silent();
  held.reset();
  cluster.pass(10ms);
  cluster.sa().resume();
  ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return !cluster.subnet().groups.contains(join.mgid); }));
  hold();
  cluster.subnet().set_join_state(join.mgid, host.port(), 0);  // The first try arrives.
  cluster.settle();
  EXPECT_TRUE(cluster.subnet().groups.contains(join.mgid));
}

TEST(Overtaken, OfTwoAnswersAtOneLidTheFirstIsConfirmedThoughBothWereAskedTogether) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  const Lid lid = cluster.host(2).lid();
  cluster.reset_counts();
  const Asked first = host.ask(to(cluster.host(2).gid()));
  const Asked second = host.ask(to(cluster.host(3).gid()));
  ASSERT_TRUE(run_until(cluster.scheduler(), [&] { return cluster.sa().load.total() > 0; }));
  cluster.subnet().set_lid(cluster.host(2).port(), cluster.subnet().unused_lid());
  cluster.subnet().set_lid(cluster.host(3).port(), lid);
  ASSERT_EQ(first.answer().path.dlid, lid);
  ASSERT_EQ(second.answer().path.dlid, lid);
  cluster.pass(kPresenceLease);
  EXPECT_TRUE(gives(host.resolve(to(cluster.host(2).gid())), cluster.truth(1, 2)));
}

TEST(OwnLid, OneThatOnlyTheSaHasToldOfEndsTrustInAllCachedPaths) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  const Lid first = host.lid();
  const Lid second = cluster.subnet().unused_lid();
  host.resolve(to(cluster.host(2).gid()));
  cluster.pass(1s);
  cluster.subnet().set_lid(host.port(), second);
  ASSERT_EQ(host.resolve(to(cluster.host(3).gid())).path.slid, second);
  EXPECT_EQ(host.resolve(to(cluster.host(2).gid())).path.slid, second);
  cluster.subnet().set_lid(host.port(), first);
  host.notice(PortEvent::changed);
  EXPECT_EQ(host.resolve(to(cluster.host(3).gid())).path.slid, first);
}

TEST(Outage, AnAnswerFromBeforeOurNewLidShowsThatTheSaIsNotOut) {
  Cluster cluster{2, {.daemons = 1}};
  Host& host = cluster.host(1);
  const Question question = to(cluster.host(2).gid());
  host.resolve(question);
  cluster.pass(5min);
  cluster.subnet().set_lid(host.port(), cluster.subnet().unused_lid());
  cluster.sa().hold_replies();
  const Asked asked = host.ask(question);
  await_held_reply(cluster);
  cluster.sa().fall_silent();
  host.notice(PortEvent::changed);
  cluster.pass(600ms);
  cluster.sa().release_replies();
  cluster.pass(450ms);
  EXPECT_FALSE(host.sa_client().out());
}

TEST(Outage, NoPathIsServedToALidThatAnotherPortHasMovedTo) {
  for (const size_t mover : {1U, 2U}) {
    SCOPED_TRACE(mover);
    Cluster cluster{4, {.daemons = 2}};
    Host& host = cluster.host(1);
    cluster.host(2).move_lid();  // So that its port has been seen.
    cluster.settle();
    const Question displaced = to(cluster.host(3).gid());
    const Question bystander = to(cluster.host(4).gid());
    const Lid lid = host.resolve(displaced).path.dlid;
    const Lid unmoved = host.resolve(bystander).path.dlid;
    cluster.pass(1s);
    cluster.subnet().set_lid(cluster.host(3).port(), cluster.subnet().unused_lid());
    cluster.subnet().set_lid(cluster.host(mover).port(), lid);
    cluster.host(mover).notice(PortEvent::changed);
    cluster.pass(5min);
    cluster.sa().die();
    EXPECT_EQ(host.resolve(displaced).failure, Failure::sa_silent);
    EXPECT_EQ(host.resolve(bystander).path.dlid, unmoved);
  }
}

TEST(Outage, AQuestionWaitsOutASilentSaOnceThoughItsAddressNeedsConfirming) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().fall_silent();
  const Asked asked = cluster.host(1).ask(to(Cluster::ip(2)));
  cluster.pass(1s);
  cluster.host(1).notice(PortEvent::reregister);
  EXPECT_EQ(asked.answer().failure, Failure::sa_silent);
  EXPECT_LT(asked.took(), cluster.host(1).sa_client().timeout() + 3s);
}

TEST(Outage, NoLoopbackPathIsMadeUpWhereAPolicyMaySetItsSl) {
  for (const bool features_known : {true, false}) {
    Cluster cluster{1, {.qos = std::vector<QosRule>{{.sl = 2}}}};
    Host& host = cluster.host(1);
    const Question known = with(to("node1"), {.service_id = 1});
    ASSERT_EQ(host.resolve(known).path.sl, 2);
    cluster.pass(1h);
    cluster.sa().die();
    if (features_known) {
      EXPECT_EQ(host.resolve(known).path.sl, 2);
    } else {
      host.start();
    }
    EXPECT_EQ(host.resolve("node1").failure, Failure::sa_silent) << features_known;
  }
}

TEST(Loopback, ALimitedMemberGetsWhatTheSaSays) {
  Cluster cluster{1};
  cluster.host(1).set_pkeys({kDefaultPKey.limited()});
  ASSERT_FALSE(cluster.truth(1, 1));
  EXPECT_EQ(cluster.host(1).resolve("node1").failure, Failure::no_path);
}

TEST(RouteFile, LookingAtAPathIsNoUseOfIt) {
  Cluster cluster{3, {.options = {.observe_only = true}, .daemons = 1}};
  const auto load = route_file_of(cluster);
  cluster.pass(1h);
  load();
  Resolver& resolver = cluster.host(1).resolver();
  for (const size_t n : {2, 3}) cluster.host(1).resolve(to(cluster.host(n).gid()));
  const auto paths = resolver.cached_paths(resolver.endpoints().at(0).id, cluster.host(3).gid());
  ASSERT_EQ(paths.size(), 1U);
  EXPECT_EQ(paths[0].origin, PathOrigin::route_file);
  EXPECT_FALSE(paths[0].used);
}

}  // namespace
}  // namespace acmd::sim
