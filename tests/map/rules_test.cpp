// Every rule of trust, held against every source of paths. Each check is of a first answer.
#include <gtest/gtest.h>

#include "tests/map/rig/map_rig.h"

namespace acmd::sim {
namespace {

// Host 1 has just been served host 2's path from that source, and can be served host 3's.
class EverySource : public testing::TestWithParam<PathOrigin> {
 protected:
  static constexpr size_t kHosts = 60;  // Enough for a table.

  explicit EverySource(const ResolveOptions& options = {})
      : cluster_(kHosts, {.options = options, .daemons = 1}) {}

  void SetUp() override {
    cluster_.pass(5s);
    if (GetParam() == PathOrigin::fabric_map) {
      rig_.emplace(cluster_).start();
      rig_->await_whole();
      rig_->serve(one());
    } else if (GetParam() == PathOrigin::route_file) {
      std::vector<RouteEntry> routes;
      for (size_t n = 2; n <= kHosts; ++n)
        routes.push_back({cluster_.host(n).gid().guid, cluster_.host(n).lid(), 0, kMtu4096, kRate100});
      one().resolver().preload_routes(one().port().info.id, routes, cluster_.scheduler().now() - 1s);
    }
    const size_t first = GetParam() == PathOrigin::sa_query ? 3 : kHosts;
    for (size_t n = first; n >= 2; --n) one().resolve(question(n));
    cluster_.pass(10ms);
    ASSERT_EQ(ask().path_origin, GetParam());
    // What the publisher would say next is another test's matter.
    if (rig_) rig_->kill();
    cluster_.pass(10ms);
    cluster_.reset_counts();
  }

  Host& one() { return cluster_.host(1); }
  Host& two() { return cluster_.host(2); }
  Question question(size_t target = 2) { return to(cluster_.host(target).gid()); }
  Answer ask(size_t target = 2) { return one().resolve(question(target)); }
  void move_quietly(Host& host) { cluster_.subnet().set_lid(host.port(), cluster_.subnet().unused_lid()); }
  Answer verify(size_t target) {
    Question forced = question(target);
    forced.force_sa = true;
    return one().resolve(forced);
  }

  // The answer is true, and had to come from the SA for that reason.
  void expect_asked(Reason reason, size_t target = 2) {
    const Answer answer = ask(target);
    EXPECT_EQ(answer.ok() ? std::optional{answer.path} : std::nullopt, cluster_.truth(1, target));
    EXPECT_FALSE(answer.path_cached);
    EXPECT_EQ(name_of(answer.reason), name_of(reason));
  }

  Cluster cluster_;
  std::optional<MapRig> rig_;
};

TEST_P(EverySource, AfterASecondItCostsAProbeAndNoRequest) {
  cluster_.pass(1s);
  const size_t probes = one().port().probes_sent;
  const Answer answer = ask();
  EXPECT_EQ(answer.path_origin, GetParam());
  EXPECT_EQ(answer.reason, Reason::not_seen);
  EXPECT_EQ(one().port().probes_sent, probes + 1);
  EXPECT_EQ(cluster_.sa().load.total(), 0U);
}

TEST_P(EverySource, ABusyClientNeverWaits) {
  for (int turn = 0; turn < 12; ++turn, cluster_.pass(300ms))
    ASSERT_TRUE(one().ask(question()).done()) << turn;
}

TEST_P(EverySource, APortThatHasGoneIsRefused) {
  two().unplug();
  cluster_.pass(1s);
  const Asked asked = one().ask(question());
  EXPECT_EQ(asked.answer().failure, Failure::no_path);
  EXPECT_TRUE(asked.answer().conclusive);
  EXPECT_LT(asked.took(), 110ms);
  EXPECT_EQ(cluster_.sa().load.total(), 1U);
  EXPECT_EQ(ask(3).path_origin, GetParam()) << "that says nothing against the other paths";
}

TEST_P(EverySource, APortThatHasMovedWithNoSignIsFound) {
  move_quietly(two());
  cluster_.pass(1s);
  expect_asked(Reason::probe_unanswered);
}

TEST_P(EverySource, IpoibGetsNoEvidenceFromBeforeItsQuestion) {
  move_quietly(two());
  Question lasting = question();
  lasting.lasting = true;
  EXPECT_EQ(one().resolve(lasting).path.dlid, two().lid());
}

TEST_P(EverySource, AMutePortCostsOneWaitAndThenARequestEachTime) {
  two().port().answers_probes = false;
  for (uint64_t turn = 1; turn <= 3; ++turn) {
    cluster_.pass(1100ms);
    const Asked asked = one().ask(question());
    EXPECT_TRUE(asked.answer().ok());
    EXPECT_EQ(asked.took() > 1ms, turn == 1);
    EXPECT_EQ(cluster_.sa().load.total(), turn);
  }
}

TEST_P(EverySource, WithoutAnSaItIsServedOnlyWhereItsDestinationAnswers) {
  cluster_.sa().die();
  cluster_.pass(1h);
  move_quietly(cluster_.host(3));
  const Answer answer = ask();
  EXPECT_EQ(answer.path.dlid, two().lid());
  EXPECT_TRUE(answer.stale);
  EXPECT_EQ(ask(3).failure, Failure::sa_silent);
}

TEST_P(EverySource, AFlushOfItsDestinationEndsIt) {
  two().port().bottleneck = kRate40;
  one().resolver().flush(Address{two().gid()});
  expect_asked(GetParam() == PathOrigin::fabric_map ? Reason::flushed : Reason::unknown);
}

TEST_P(EverySource, ANewSmEndsIt) {
  two().port().bottleneck = kRate40;
  cluster_.sa().restart();
  expect_asked(Reason::new_sm);
}

TEST_P(EverySource, AnotherLidForThisPortEndsItBeforeTheEventComes) {
  move_quietly(one());
  verify(3);
  expect_asked(Reason::port_changed);
}

TEST_P(EverySource, AnAnswerOfTheSaOutranksIt) {
  two().port().bottleneck = kRate40;
  verify(2);
  EXPECT_EQ(ask().path, cluster_.truth(1, 2));
}

TEST_P(EverySource, AnSlThatIsPickedAtRandomIsNoMismatch) {
  cluster_.sa().tap = [this, sl = uint8_t{0}](const Port&, Ask asked, const SaMessage&) mutable {
    // The rule stands in for the routing engine, so the SA's features must not show it.
    cluster_.subnet().qos.reset();
    if (asked == Ask::path)
      cluster_.subnet().qos = std::vector<QosRule>{{.sl = static_cast<uint8_t>(++sl % 2)}};
  };
  ASSERT_EQ(verify(2).path.sl, 1);
  cluster_.pass(100ms);
  EXPECT_EQ(ask(3).path_origin, GetParam());
  EXPECT_TRUE(one().warnings().empty());
}

class EverySourceWithOptions : public EverySource {
 protected:
  EverySourceWithOptions() : EverySource({.route_refresh = 5s, .sa_traps = true}) {}
};

TEST_P(EverySourceWithOptions, RouteRefreshIsItsLease) {
  two().port().bottleneck = kRate40;
  cluster_.pass(5s);
  expect_asked(Reason::lease_ended);
}

TEST_P(EverySourceWithOptions, ATrapEndsItAtOnce) {
  two().unplug();
  cluster_.pass(1ms);
  EXPECT_EQ(ask().failure, Failure::no_path);
}

const auto kSources = testing::Values(PathOrigin::sa_query, PathOrigin::sa_table, PathOrigin::route_file,
                                      PathOrigin::fabric_map);
std::string source_name(const testing::TestParamInfo<PathOrigin>& source) {
  return std::string{name_of(source.param)};
}

INSTANTIATE_TEST_SUITE_P(Trust, EverySource, kSources, source_name);
INSTANTIATE_TEST_SUITE_P(Trust, EverySourceWithOptions, kSources, source_name);

}  // namespace
}  // namespace acmd::sim
