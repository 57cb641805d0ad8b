// Hosts that use the map, under the simulated clock. Each check is of a first answer.
#include <gtest/gtest.h>

#include "tests/map/rig/map_rig.h"

namespace acmd::sim {
namespace {

using Server = MapRig::Server;

class Mapped : public testing::Test {
 protected:
  explicit Mapped(const Layout& layout = {.daemons = 2}) : cluster_(20, layout) {
    rig_.start();
    rig_.await_whole();
    rig_.serve(one());
    cluster_.pass(5s);
    cluster_.reset_counts();
  }

  Host& one() { return cluster_.host(1); }
  Asked ask(size_t target, const PathConstraints& constraints = {}) {
    Question question = to(cluster_.host(target).gid());
    question.constraints = constraints;
    return one().ask(question);
  }
  PathOrigin origin(size_t target, const PathConstraints& constraints = {}) {
    const Answer answer = ask(target, constraints).answer();
    const auto truth = cluster_.truth(1, target, constraints);
    EXPECT_EQ(answer.failure == Failure::none, truth.has_value());
    if (truth) {
      EXPECT_EQ(answer.path.dlid, truth->dlid);
      EXPECT_EQ(map::Traits::of(answer.path), map::Traits::of(*truth));
    }
    return answer.path_origin;
  }
  // For a while after a flush, no question waits for the map.
  void forget_all() {
    one().resolver().flush();
    cluster_.pass(5s);
  }
  MapView view() { return one().resolver().maps().at(0); }

  Cluster cluster_;
  MapRig rig_{cluster_};
};

TEST_F(Mapped, AnswersFromTheMapAndIsIdleOtherwise) {
  EXPECT_EQ(rig_.heads_fetched, 0U);
  for (size_t target = 2; target <= 20; ++target) EXPECT_EQ(origin(target), PathOrigin::fabric_map);
  EXPECT_EQ(one().resolve(to(cluster_.host(9).lid())).path.dgid, cluster_.host(9).gid());
  cluster_.pass(1min);
  EXPECT_EQ(cluster_.sa().load.total(), view().counts[MapCount::check]);
  EXPECT_EQ(rig_.heads_fetched, 1U);
  EXPECT_EQ(view().state, MapState::lapsed);
  EXPECT_EQ(origin(3), PathOrigin::fabric_map);
  EXPECT_EQ(rig_.versions_fetched, 1U);
}

TEST_F(Mapped, ABusyHostNeverWaitsAndFetchesSeldom) {
  origin(3);
  for (int i = 0; i < 600; ++i) {
    cluster_.pass(100ms);
    ASSERT_TRUE(one().resolver().answer_now(to(cluster_.host(3).gid()))) << i;
  }
  EXPECT_LE(rig_.heads_fetched, 21U);
}

TEST_F(Mapped, LeavesToTheSaWhatWouldHaveToBeLowered) {
  EXPECT_EQ(origin(2, {.mtu = Selected<Mtu>::parse(">1024").value()}), PathOrigin::fabric_map);
  EXPECT_EQ(origin(2, {.mtu = Selected<Mtu>::exactly(kMtu1024)}), PathOrigin::sa_query);
}

TEST_F(Mapped, NoOldAnswerIsGivenAfterTheBoundWhateverFails) {
  const std::vector<std::function<void()>> faults{
      [] {},
      [&] { rig_.kill(); },
      [&] { rig_.disk_full = true; },
      [&] { rig_.servers.fill(Server::repeats_old_head); },
      [&] { rig_.servers.fill(Server::hangs); },
      [&] { rig_.kill(), rig_.host_clock_error = -2s; },
      [&] { rig_.servers.fill(Server::repeats_old_head), rig_.host_clock_error = -1h; }};
  size_t target = 3;
  for (const auto& fault : faults) {
    SCOPED_TRACE(++target);
    ASSERT_EQ(origin(target), PathOrigin::fabric_map);
    cluster_.pass(100ms);
    fault();
    cluster_.host(target).move_lid();
    for (int second = 0; second < 9; ++second) {
      const Asked other = ask(2);
      cluster_.pass(1s);
    }
    cluster_.pass(MapRig::kBound - 9s);
    origin(target);
    rig_.disk_full = false;
    rig_.servers = {};
    rig_.host_clock_error = {};
    rig_.start();
    cluster_.pass(1min);
    origin(2);
    cluster_.pass(1s);
  }
}

TEST_F(Mapped, ANewVersionExpiresNoPathThatItSaysNothingAbout) {
  const PathConstraints lowered{.mtu = Selected<Mtu>::exactly(kMtu1024)};
  ASSERT_EQ(origin(5, lowered), PathOrigin::sa_query);
  cluster_.host(9).move_lid();
  cluster_.pass(20s);
  ASSERT_EQ(origin(9), PathOrigin::fabric_map);
  EXPECT_TRUE(ask(5, lowered).answer().path_cached);
}

TEST_F(Mapped, AServerThatFailsCostsLittleAndOneLine) {
  for (const Server server : {Server::hangs, Server::refuses, Server::damages}) {
    rig_.servers.fill(server);
    forget_all();
    one().clear_log();
    Duration waited{};
    for (size_t target = 3; target <= 20; ++target) {
      const Duration took = ask(target).took();
      EXPECT_LE(took, 251ms);
      waited += took;
      cluster_.pass(target < 10 ? 0s : 10s);
    }
    EXPECT_LE(waited, 260ms);
    EXPECT_EQ(waited >= 90ms, server == Server::hangs);
    EXPECT_EQ(one().logged("fabric map"), 1U);
    EXPECT_EQ(view().state, MapState::unusable);
  }
  cluster_.pass(1h);
  EXPECT_EQ(view().state, MapState::lapsed);
}

TEST_F(Mapped, GoesOnToTheNextLocationAndStaysThere) {
  rig_.servers[0] = Server::refuses;
  EXPECT_EQ(origin(2), PathOrigin::fabric_map);
  cluster_.pass(1min);
  EXPECT_EQ(origin(3), PathOrigin::fabric_map);
  EXPECT_EQ(view().location, "second");
  EXPECT_EQ(view().counts[MapCount::failure], 1U);
}

TEST_F(Mapped, WhatTheHostHasSeenOutranksTheMap) {
  ASSERT_EQ(origin(2), PathOrigin::fabric_map);
  cluster_.pass(10ms);
  rig_.kill();
  cluster_.host(2).move_lid();  // Its daemon tells the others.
  cluster_.pass(2s);
  EXPECT_EQ(origin(2), PathOrigin::sa_query);
  EXPECT_EQ(origin(3), PathOrigin::fabric_map);
  cluster_.sa().restart([&] { cluster_.host(3).move_lid(); });
  EXPECT_EQ(origin(3), PathOrigin::sa_query);
  rig_.start();
  cluster_.pass(5s);
  EXPECT_EQ(origin(4), PathOrigin::fabric_map);
}

TEST_F(Mapped, AMismatchEndsTrustInThatVersion) {
  rig_.sa.tamper = [](PathRecord& path) { path.sl = 9; };
  cluster_.pass(5s);
  rig_.await_whole();
  Question question = to(cluster_.host(5).gid());
  EXPECT_EQ(one().resolve(question).path.sl, 9);
  question.force_sa = true;
  one().resolve(question);
  cluster_.pass(1s);  // The SA is asked again, to rule out that it picks SLs at random.
  EXPECT_EQ(view().counts[MapCount::mismatch], 1U);
  cluster_.pass(1min);
  EXPECT_EQ(origin(6), PathOrigin::sa_query);
  rig_.sa.tamper = nullptr;
  cluster_.pass(1min);
  origin(7);
  cluster_.pass(1s);
  EXPECT_EQ(origin(8), PathOrigin::fabric_map);
}

TEST_F(Mapped, RunningJobsOutliveTheSm) {
  ASSERT_EQ(origin(5), PathOrigin::fabric_map);
  cluster_.sa().die();
  cluster_.pass(1h);
  EXPECT_EQ(origin(5), PathOrigin::fabric_map);
}

TEST_F(Mapped, TheMapTellsThatQosHasCome) {
  ASSERT_EQ(origin(5, {.service_id = 7}), PathOrigin::fabric_map);
  cluster_.pass(1s);
  cluster_.subnet().qos = {{{.service_ids = {{7, 7}}, .sl = 3}}};
  cluster_.pass(MapRig::kBound);
  EXPECT_EQ(origin(6, {.service_id = 7}), PathOrigin::fabric_map);
}

class MappedUnderQos : public Mapped {
 protected:
  MappedUnderQos()
      : Mapped(
            {.qos = {{{.service_ids = {{1000, 1099}}, .sl = 3}, {.qos_class = 4, .sl = 5}}}, .daemons = 2}) {}
};

TEST_F(MappedUnderQos, HundredsOfServiceIdsAskForNoPath) {
  for (uint64_t id = 900; id < 1200; ++id) {
    ASSERT_EQ(origin(2 + id % 19, {.service_id = id, .qos_class = id % 6}), PathOrigin::fabric_map);
  }
  EXPECT_LE(cluster_.sa().load[Ask::path], 1U);
}

TEST(MappedCluster, FewHostsCheckEachVersion) {
  Cluster cluster{100};
  cluster.pass(5s);  // Its caches were flushed, and a head must be from after that.
  MapRig rig{cluster};
  rig.start();
  rig.await_whole();
  for (Host& host : cluster.hosts()) {
    rig.serve(host);
    EXPECT_EQ(host.resolve(to(rig.port().info.gid)).path_origin, PathOrigin::fabric_map);
  }
  cluster.pass(1s);
  EXPECT_GT(cluster.sa().load[Ask::path], 4U);
  EXPECT_LT(cluster.sa().load[Ask::path], 32U);
}

}  // namespace
}  // namespace acmd::sim
