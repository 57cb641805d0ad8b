// The route file: the site's word, and what outranks it.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

// Host 1's routes to all others, as they are when it is made.
class WrittenRoutes {
 public:
  explicit WrittenRoutes(Cluster& cluster) : cluster_(cluster), written_(cluster.scheduler().now()) {
    for (size_t n = 2; n <= cluster.size(); ++n)
      routes_.push_back({cluster.host(n).gid().guid, cluster.host(n).lid(), 0, kMtu4096, kRate100});
    cluster.pass(1h);
    load();
  }
  void load() {
    cluster_.host(1).resolver().preload_routes(cluster_.host(1).port().info.id, routes_, written_);
  }

 private:
  Cluster& cluster_;
  TimePoint written_;
  std::vector<RouteEntry> routes_;
};

testing::AssertionResult all_true(Cluster& cluster) {
  size_t n = 2;
  for (const Asked& each : ask_for_gids(cluster, 1, 2, cluster.size())) {
    if (auto result = gives(each.answer(), cluster.truth(1, n++)); !result)
      return result << " to host " << n - 1;
  }
  return testing::AssertionSuccess();
}

TEST(RouteFile, CostsAJobOneQueryHoweverOldItIs) {
  Cluster cluster{100, {.daemons = 1}};
  const WrittenRoutes file{cluster};
  for (uint64_t job = 1; job <= 3; ++job, cluster.pass(1h)) {
    EXPECT_TRUE(all_true(cluster));
    EXPECT_EQ(cluster.host(1).resolve(to(cluster.host(50).lid())).path_origin, PathOrigin::route_file);
    cluster.settle();
    EXPECT_EQ(cluster.sa().load.total(), job);
  }
  EXPECT_EQ(
      cluster.host(1).resolve(with(to(cluster.host(9).gid()), {.mtu = wish<Mtu>("1024")})).path.mtu.value,
      kMtu1024);
}

TEST(RouteFile, ANewerAnswerCountsAlsoByALidThatVirtualFunctionsShare) {
  Cluster cluster{4, {.daemons = 1}};
  Host& host = cluster.host(1);
  cluster.subnet().share_lid(cluster.host(2).port(), cluster.host(3).port());
  WrittenRoutes file{cluster};
  cluster.host(2).port().bottleneck = kRate10;
  host.resolver().flush();
  cluster.pass(1s);
  ASSERT_TRUE(host.resolve(to(cluster.host(2).gid())).ok());
  ASSERT_TRUE(host.resolve(with(to(cluster.host(3).gid()), {.mtu = wish<Mtu>("1024")})).ok());
  file.load();
  ASSERT_TRUE(host.resolve(to(cluster.host(4).gid())).ok());
  EXPECT_TRUE(gives(host.resolve(to(cluster.host(2).lid())), cluster.truth(1, 2)));
}

TEST(RouteFile, OneThatTheSaContradictsIsNotUsedUntilItIsWrittenAnew) {
  Cluster cluster{10, {.daemons = 1}};
  WrittenRoutes file{cluster};
  for (const size_t n : {2, 4, 6, 8}) cluster.host(n).move_lid();
  EXPECT_TRUE(all_true(cluster));
  EXPECT_EQ(cluster.host(1).logged("the route file is out of date"), 1U);

  cluster.host(10).move_lid();
  cluster.pass(1h);
  file.load();
  cluster.host(1).resolve(to(cluster.host(3).gid()));
  EXPECT_TRUE(all_true(cluster));

  const WrittenRoutes anew{cluster};
  cluster.reset_counts();
  EXPECT_TRUE(all_true(cluster));
  EXPECT_EQ(cluster.sa().load.total(), 1U);
}

TEST(RouteFile, APathInSteadyUseIsStillRenewed) {
  Cluster cluster{3, {.daemons = 1}};
  const WrittenRoutes file{cluster};
  cluster.host(3).port().bottleneck = kRate40;
  for (int second = 0; second < 60; ++second, cluster.pass(1s)) {
    for (const size_t n : {2, 3}) cluster.host(1).resolve(to(cluster.host(n).gid()));
  }
  const Asked asked = cluster.host(1).ask(to(cluster.host(3).gid()));
  EXPECT_TRUE(asked.answer().path_cached);
  EXPECT_TRUE(gives(asked.answer(), cluster.truth(1, 3)));
}

TEST(RouteFile, ReadAgainItUndoesNoNewerEvidence) {
  const std::array<void (*)(Cluster&), 3> changes{
      [](Cluster& cluster) { cluster.host(2).move_lid(); },
      [](Cluster& cluster) {
        cluster.host(2).crash();
        cluster.host(2).move_lid();
        cluster.host(1).resolve(with(to(cluster.host(2).gid()), {.mtu = wish<Mtu>("1024")}));
      },
      [](Cluster& cluster) {
        cluster.host(2).unplug();
        cluster.host(1).resolve(to(cluster.host(2).gid()));
      }};
  for (const auto& change : changes) {
    Cluster cluster{3};
    WrittenRoutes file{cluster};
    change(cluster);
    cluster.pass(1h);
    cluster.host(1).resolver().flush();
    file.load();
    cluster.host(1).resolve(to(cluster.host(3).gid()));
    EXPECT_TRUE(all_true(cluster)) << "change " << &change - changes.data();
  }
}

TEST(RouteFile, YieldsToAPeerThatIsHeardBeforeThePortIsKnownToBeBack) {
  Cluster cluster{3};
  const WrittenRoutes file{cluster};
  Host& host = cluster.host(1);
  host.port().info.state = PortState::down;
  host.notice(PortEvent::changed);
  host.port().info.state = PortState::active;
  cluster.host(3).move_lid();
  cluster.pass(10s);
  host.notice(PortEvent::changed);
  EXPECT_TRUE(all_true(cluster));
}

TEST(RouteFile, YieldsToTheLastReportOfTheOldSm) {
  Cluster cluster{3, {.options = {.sa_traps = true}, .daemons = 1}};
  const WrittenRoutes file{cluster};
  cluster.sa().hold_replies();
  cluster.host(3).unplug();
  cluster.pass(10ms);
  cluster.sa().fail_over();
  cluster.pass(10ms);
  cluster.sa().release_replies();
  cluster.pass(10ms);
  ASSERT_TRUE(cluster.host(1).resolve(to(cluster.host(2).gid())).ok());
  EXPECT_EQ(cluster.host(1).resolve(to(cluster.host(3).gid())).failure, Failure::no_path);
}

TEST(RouteFile, IsCheckedAgainAfterANewSmAndServedAsItIsWithoutOne) {
  Cluster cluster{3, {.daemons = 1}};
  const WrittenRoutes file{cluster};
  cluster.sa().die();
  EXPECT_TRUE(all_true(cluster));
  cluster.sa().resume();
  cluster.pass(2s);
  cluster.host(1).resolve(to(cluster.host(3).gid()));
  cluster.sa().fail_over([&] { cluster.host(2).move_lid(); });
  EXPECT_TRUE(all_true(cluster));
}

}  // namespace
}  // namespace acmd::sim
