// From an address to a GID: the peer protocol, its options, the fallbacks and the hosts file.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

const PeerSender kStranger{{kPrefix, Guid{0x999}}, Lid{999}, 77};

void give_name(Host& host, std::string_view name) {
  host.config.addresses = {{address(host.config.host_name), host.port().info.id},
                           {address(name), host.port().info.id}};
  host.reload();
}

TEST(Peers, ADeadNameGetsItsTriesAndIsThenRememberedBriefly) {
  Cluster cluster{2, {.options = {.timeout = 500ms, .retries = 3}}};
  const Duration tries = 4 * (500ms + cluster.subnet().lifetime.duration());
  const Asked first = cluster.host(1).ask("ghost");
  EXPECT_EQ(first.answer().failure, Failure::no_peer_answered);
  EXPECT_GE(first.took(), tries);
  EXPECT_LE(first.took(), tries + 1s);
  EXPECT_EQ(cluster.host(1).ask("ghost").took(), 0s);
  EXPECT_EQ(cluster.subnet().multicasts, 4U);
  cluster.pass(1min);
  EXPECT_FALSE(cluster.host(1).ask("ghost").done());
}

TEST(Peers, ARememberedFailureEndsWhenTheNameIsAnnounced) {
  Cluster cluster{2, {.daemons = 1}};
  EXPECT_FALSE(cluster.host(1).resolve("node2").ok());
  cluster.host(2).start();
  ASSERT_TRUE(
      run_until(cluster.scheduler(), [&] { return cluster.host(2).count(Activity::announcement) > 0; }));
  cluster.pass(1s);
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Peers, ALostRequestIsRepeated) {
  Cluster cluster{2};
  cluster.subnet().peer_faults.loss = 1;
  const Asked asked = cluster.host(1).ask("node2");
  cluster.pass(10ms);
  cluster.subnet().peer_faults.loss = 0;
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_LT(asked.took(), 500ms);
}

TEST(Peers, HostsThatAskedTogetherDoNotTryAgainTogether) {
  Cluster cluster{30};
  std::vector<Asked> asked;
  for (Host& host : cluster.hosts()) asked.push_back(host.ask("ghost"));
  cluster.pass(100ms);
  std::map<TimePoint, int> at_once;
  cluster.subnet().tap = [&](const Datagram&) { EXPECT_LE(++at_once[cluster.scheduler().now()], 2); };
  cluster.settle();
  EXPECT_EQ(cluster.subnet().multicasts, 3 * cluster.size());
}

TEST(Peers, ResolveDepthCountsARequestFor10MsAndSoonFor100) {
  for (const unsigned depth : {1U, 3U}) {
    Cluster cluster{2, {.options = {.retries = 0, .resolve_depth = depth}}};
    std::vector<Asked> asked;
    asked.reserve(1000);
    for (int i = 0; i < 1000; ++i) asked.push_back(cluster.host(1).ask(fmt::format("ghost{}", i)));
    cluster.pass(9ms);
    EXPECT_EQ(cluster.subnet().multicasts, depth);
    cluster.pass(10ms);
    EXPECT_EQ(cluster.subnet().multicasts, 2 * depth);
    cluster.pass(1s);
    cluster.reset_counts();
    cluster.pass(10s);
    EXPECT_NEAR(static_cast<double>(cluster.subnet().multicasts), 100 * depth, 12);
  }
}

TEST(Peers, AllLearnFromARequestAndNoneAsksTheSaToAnswerIt) {
  Cluster cluster{3};
  cluster.host(1).resolve("node2");
  EXPECT_EQ(cluster.sa().load.total(), 1U);
  EXPECT_EQ(cluster.host(3).resolve("node1").address_origin, AddressOrigin::overheard);
  EXPECT_EQ(cluster.subnet().multicasts, 1U);
}

TEST(Peers, AllResolvingEachOtherCostsAboutOneMulticastAHost) {
  constexpr size_t kHosts = 40;
  for (const bool by_ip : {false, true}) {
    for (const Duration stagger : {Duration{}, Duration{20ms}}) {
      Cluster cluster{kHosts};
      std::vector<Asked> asked;
      for (Host& host : cluster.hosts()) {
        for (size_t n = 1; n <= kHosts; ++n) {
          asked.push_back(host.ask(by_ip ? to(Cluster::ip(n)) : to(Cluster::name(n))));
        }
        cluster.pass(stagger);
      }
      for (const Asked& each : asked) ASSERT_TRUE(each.answer().ok());
      EXPECT_LE(cluster.subnet().multicasts, 3 * kHosts) << "stagger " << human(stagger);
    }
  }
}

TEST(Peers, AddrTimeoutCountsWhereItIsShorterThanTheLease) {
  Cluster cluster{2, {.options = {.addr_timeout = 5min, .route_refresh = 1h}}};
  cluster.host(1).resolve("node2");
  cluster.pass(3min);
  EXPECT_TRUE(cluster.host(1).resolve("node2").address_cached);
  cluster.pass(2min + 1s);
  EXPECT_FALSE(cluster.host(1).resolve("node2").address_cached);
  EXPECT_EQ(cluster.sa().load.total(), 1U);
}

TEST(Peers, PathsDoNotWaitForTheGroup) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.join_status = SaStatus::request_invalid;
  cluster.host(2).start();
  const Asked by_gid = cluster.host(2).ask(to(cluster.host(1).gid()));
  EXPECT_TRUE(gives(by_gid.answer(), cluster.truth(2, 1)));
  EXPECT_LT(by_gid.took(), 10ms);
  EXPECT_EQ(cluster.host(2).resolve("node1").failure, Failure::group_not_joined);
  cluster.sa().behaviour.join_status = SaStatus::ok;
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 2, 1));
}

TEST(Peers, ANameAskedRightAfterTheStartWaitsForTheJoinAlone) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.host(2).start();
  const Asked asked = cluster.host(2).ask("node1");
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(2, 1)));
  EXPECT_LT(asked.took(), 1500ms);
}

TEST(Peers, AReplyThatMatchesNoRequestTeachesNothing) {
  Cluster cluster{1};
  uint64_t transaction = 0;
  cluster.subnet().tap = [&](const Datagram& sent) { transaction = load_be<uint64_t>(sent.bytes, 8); };
  const Asked asked = cluster.host(1).ask("ghost");
  cluster.pass(1ms);
  PeerMessage reply = peer_request("ghost", "ghost");
  reply.kind = PeerMessage::Kind::reply;
  reply.transaction = transaction + 1;
  hear(cluster.host(1), reply.encode(), kStranger);
  EXPECT_EQ(asked.answer().failure, Failure::no_peer_answered);
  EXPECT_EQ(cluster.host(1).count(ResolveDrop::peer_unexpected_reply), 1U);
}

TEST(Peers, MalformedMessagesAreCountedAndNotAnswered) {
  Cluster cluster{1};
  auto message = peer_request("stranger", "node1").encode();
  hear(cluster.host(1), Bytes{message}.first(20), kStranger);
  message[1] = 0;
  hear(cluster.host(1), message, kStranger);
  cluster.settle();
  EXPECT_EQ(cluster.host(1).count(ResolveDrop::peer_malformed), 2U);
  EXPECT_EQ(cluster.subnet().unicasts, 0U);
}

TEST(RouteProtAcm, BuildsThePathFromTheBestCommonGroup) {
  Cluster cluster{3,
                  {.options = {.route_prot = RouteProtocol::acm}, .prepare = [](Host& host, size_t number) {
                     if (number == 3) host.port().info.rate = kRate40;
                   }}};
  const Answer alike = cluster.host(1).resolve("node2");
  EXPECT_EQ(alike.path_origin, PathOrigin::group);
  EXPECT_TRUE(gives(alike, cluster.truth(1, 2)));
  const Answer unlike = cluster.host(1).resolve("node3");
  EXPECT_EQ(unlike.path.rate.value, kRate10);
  EXPECT_EQ(unlike.path.mtu.value, kMtu2048);
  EXPECT_EQ(cluster.sa().load.total(), 0U);
  EXPECT_EQ(cluster.host(1).resolve(with(to("node2"), {.rate = wish<Rate>(">100")})).failure,
            Failure::no_path)
      << "only the SA knows of a better one";
}

TEST(RouteProtAcm, FollowsAMovedLid) {
  Cluster cluster{2, {.options = {.route_prot = RouteProtocol::acm}}};
  cluster.host(1).resolve("node2");
  cluster.host(2).move_lid();
  cluster.settle();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  cluster.host(1).move_lid();
  EXPECT_TRUE(resolves(cluster, 1, 2));
  EXPECT_EQ(cluster.sa().load[Ask::path], 0U);
}

TEST(RouteProtAcm, PeersThatShareALidDoNotKeepEachOtherInDoubt) {
  Cluster cluster{3, {.options = {.route_prot = RouteProtocol::acm}}};
  cluster.subnet().share_lid(cluster.host(2).port(), cluster.host(3).port());
  cluster.host(3).notice(PortEvent::changed);
  cluster.settle();
  for (const size_t n : {2, 3}) EXPECT_TRUE(resolves(cluster, 1, n));
  for (const char* name : {"node2", "node3"}) EXPECT_TRUE(cluster.host(1).ask(name).done()) << name;
  EXPECT_EQ(cluster.sa().load[Ask::path], 0U);
}

TEST(Claims, ANameFollowsItsNewHostWithoutAWarning) {
  Cluster cluster{3};
  give_name(cluster.host(2), "service");
  EXPECT_TRUE(gives(cluster.host(1).resolve("service"), cluster.truth(1, 2)));
  give_name(cluster.host(2), "other");
  give_name(cluster.host(3), "service");
  cluster.settle();
  EXPECT_TRUE(gives(cluster.host(1).resolve("service"), cluster.truth(1, 3)));
  EXPECT_TRUE(cluster.host(1).resolver().conflicts().empty());
  EXPECT_TRUE(cluster.host(1).warnings().empty());
}

TEST(Claims, ANameThatItsHostGaveUpIsNotServedForLong) {
  Cluster cluster{2};
  give_name(cluster.host(2), "service");
  cluster.settle();
  cluster.host(1).resolve("service");
  give_name(cluster.host(2), "other");
  cluster.pass(1min);
  EXPECT_EQ(cluster.host(1).resolve("service").failure, Failure::no_peer_answered);
}

TEST(Claims, TwoHostsThatKeepClaimingANameAreReported) {
  Cluster cluster{3};
  for (size_t i = 0; i < 6; ++i) {
    Host& claimant = cluster.host(2 + i % 2);
    hear(cluster.host(1), peer_request("twin", "ghost").encode(), {claimant.gid(), claimant.lid(), 77});
    cluster.pass(1s);
  }
  ASSERT_EQ(cluster.host(1).resolver().conflicts().size(), 1U);
  EXPECT_EQ(cluster.host(1).warnings().size(), 1U);
  EXPECT_EQ(cluster.host(1).resolve("twin").path.dgid, cluster.host(3).gid());
}

TEST(Claims, ANameThatFailsOverAndBackIsNoConflict) {
  Cluster cluster{3};
  for (const size_t owner : {2U, 3U, 2U, 0U, 3U, 2U}) {
    if (owner == 0) {
      cluster.pass(20min);
      continue;
    }
    Host& claimant = cluster.host(owner);
    hear(cluster.host(1), peer_request("nfs", "ghost").encode(), {claimant.gid(), claimant.lid(), 77});
    cluster.pass(1s);
    EXPECT_TRUE(cluster.host(1).resolver().conflicts().empty());
  }
}

TEST(Claims, ANameThatGoesBackAndForthBetweenAHostsRailsIsNoConflict) {
  Cluster cluster{1};
  const auto claim = [&](std::string_view name, uint16_t rail) {
    hear(cluster.host(1), peer_request(name, "ghost").encode(), {{kPrefix, Guid{rail}}, Lid{rail}, 77});
    cluster.pass(1s);
  };
  claim("far-1", 101);
  claim("far-2", 102);
  for (const int rail : {101, 102, 101}) claim("far", static_cast<uint16_t>(rail));
  EXPECT_TRUE(cluster.host(1).resolver().conflicts().empty());
}

TEST(Claims, APeerNeverOverridesALocalAddress) {
  for (const auto loopback : {LoopbackProtocol::local, LoopbackProtocol::none}) {
    Cluster cluster{1, {.options = {.loopback_prot = loopback}}};
    hear(cluster.host(1), peer_request("NODE1", "ghost").encode(), kStranger);
    EXPECT_EQ(cluster.host(1).resolve("node1").path.dgid, cluster.host(1).gid());
    EXPECT_EQ(cluster.host(1).count(ResolveDrop::peer_claims_local_address), 1U);
  }
}

TEST(Claims, ARestartedPeerIsStillReached) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  cluster.host(2).start();
  EXPECT_TRUE(resolves(cluster, 2, 1));
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Fallback, TheNeighbourTableFindsAHostWithNoDaemonSoon) {
  Cluster cluster{2, {.daemons = 1}};
  const Asked asked = cluster.host(1).ask("10.0.0.2");
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(asked.answer().address_origin, AddressOrigin::neighbour);
  EXPECT_LT(asked.took(), 500ms);
  EXPECT_EQ(cluster.host(1).resolve("10.0.0.99").failure, Failure::no_peer_answered);
  EXPECT_EQ(cluster.host(1).resolve("node2").failure, Failure::no_peer_answered);
  EXPECT_EQ(cluster.sa().load[Ask::nodes], 0U);
}

TEST(Fallback, IsNotTriedWhereItIsOff) {
  Cluster cluster{3, {.daemons = 2}};
  Host& host = cluster.host(1);
  host.kernel.ping(Cluster::ip(3));
  host.config.options.addr_fallback.neighbour = false;
  host.reload();
  EXPECT_EQ(host.resolve("10.0.0.3").failure, Failure::no_peer_answered);
  EXPECT_EQ(host.count(Activity::neighbour_lookup), 0U);
}

TEST(RouteProtAcm, APeersOwnWordComesBeforeTheKernels) {
  Cluster cluster{3, {.options = {.route_prot = RouteProtocol::acm}, .daemons = 2}};
  Host& host = cluster.host(1);
  cluster.subnet().peer_faults.delay = 20ms;
  for (const size_t n : {2, 3}) host.kernel.ping(Cluster::ip(n));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(host.resolve("10.0.0.2").path_origin, PathOrigin::group);
    EXPECT_TRUE(gives(host.resolve("10.0.0.3"), cluster.truth(1, 3)));
    cluster.pass(1h);
  }
}

TEST(Fallback, ABurstForHostsWithNoDaemonDoesNotWaitForItsTurnsAtThePeers) {
  Cluster cluster{40, {.daemons = 20}};
  std::vector<Asked> asked;
  for (size_t n = 2; n <= 20; ++n) {
    for (const size_t target : {n, n + 20}) asked.push_back(cluster.host(1).ask(to(Cluster::ip(target))));
  }
  for (const Asked& each : asked) {
    ASSERT_TRUE(each.answer().ok());
    ASSERT_LT(each.took(), 300ms);
  }
}

TEST(Fallback, WhatItFoundIsLookedUpAgainAfterRouteRefresh) {
  Cluster cluster{3, {.daemons = 1}};
  cluster.host(1).resolve("10.0.0.2");
  cluster.host(2).remove_ip(Cluster::ip(2));
  cluster.host(3).add_ip(Cluster::ip(2));
  cluster.pass(10min);
  EXPECT_TRUE(gives(cluster.host(1).resolve("10.0.0.2"), cluster.truth(1, 3)));
}

TEST(Fallback, DescriptionsGiveUnambiguousNamesFromOneTable) {
  Cluster cluster{5, {.options = {.addr_fallback = {.sa = true}}, .daemons = 1}};
  cluster.host(5).port().description = "node4 mlx5_0";
  const Asked asked = cluster.host(1).ask("NODE2");
  EXPECT_EQ(asked.answer().address_origin, AddressOrigin::description);
  EXPECT_LT(asked.took(), 1s);
  EXPECT_TRUE(resolves(cluster, 1, 3));
  EXPECT_EQ(cluster.host(1).resolve("node4").failure, Failure::no_peer_answered);
  EXPECT_EQ(cluster.host(1).resolve("ghost").failure, Failure::no_peer_answered);
  EXPECT_EQ(cluster.sa().load[Ask::nodes], 1U);
}

TEST(HostsFile, AnswersWithoutAPeerOutlastsTimeOutsAndIsReplacedWhole) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  host.resolver().preload_hosts({{address("far"), cluster.host(2).gid()}});
  cluster.pass(100h);
  host.resolver().flush();
  EXPECT_EQ(host.resolve("FAR").address_origin, AddressOrigin::hosts_file);
  EXPECT_EQ(cluster.subnet().multicasts, 0U);
  host.resolver().preload_hosts({{address("near"), cluster.host(3).gid()}});
  EXPECT_TRUE(gives(host.resolve("near"), cluster.truth(1, 3)));
  EXPECT_EQ(host.resolve("far").failure, Failure::no_peer_answered);
}

TEST(Interfaces, AnAddressIsAddedMovedBetweenPortsAndRemoved) {
  Cluster cluster{2};
  Host& host = cluster.host(2);
  const Address ip = address("10.0.7.7");
  const Port& second = host.add_port(adapter("mlx5_1"));
  host.plug(1);
  host.add_ip(ip);
  EXPECT_EQ(cluster.host(1).resolve(to(ip)).path.dgid, host.gid());
  cluster.settle();
  host.remove_ip(ip);
  host.add_ip(ip, 1);
  cluster.settle();
  EXPECT_EQ(cluster.host(1).resolve(to(ip)).path.dgid, second.info.gid);
  EXPECT_TRUE(host.warnings().empty());
  host.remove_ip(ip);
  EXPECT_EQ(host.resolver().endpoint_of(ip), 0U);
}

}  // namespace
}  // namespace acmd::sim
