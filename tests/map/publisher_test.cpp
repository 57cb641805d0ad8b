// The publisher under the simulated clock: what each change withdraws, what it costs, and how long it takes.
#include <gtest/gtest.h>

#include "tests/map/rig/map_rig.h"

namespace acmd::sim {
namespace {

constexpr PKey kTenant{0x8005};

struct Census {
  size_t wrong = 0;
  size_t missing = 0;
};

class Publishing : public testing::Test {
 protected:
  // With the publisher's, nine full leaves.
  static constexpr size_t kHosts = 143;

  Census census(const PathQuery& query = {.pkey = kDefaultPKey}) {
    Census census;
    for (const Port& from : cluster_.subnet().ports()) {
      if (!from.info.active()) continue;
      for (const Port& to : cluster_.subnet().ports()) {
        // All of the first leaf, and a port of each other one.
        if (from.index >= SurveyLink::kPortsOfLeaf && from.index % SurveyLink::kPortsOfLeaf != 1) continue;
        const auto truth = cluster_.subnet().path(from, to, query);
        const auto said = rig_.find(from, to, query);
        if (!said && truth) ++census.missing;
        if (said &&
            (!truth || said->dlid != truth->dlid || map::Traits::of(*said) != map::Traits::of(*truth)))
          ++census.wrong;
      }
    }
    return census;
  }

  void fill() {
    rig_.start();
    rig_.await_whole();
    rig_.sa.rows = rig_.sa.columns = rig_.sa.topologies = 0;
  }

  // The first head from after now has nothing wrong. Returns what it lacks, and waits until nothing is
  // lacking.
  size_t recover(const PathQuery& query = {.pkey = kDefaultPKey}) {
    const auto since = cluster_.scheduler().now().time_since_epoch();
    EXPECT_TRUE(run_until(
        cluster_.scheduler(), [&] { return rig_.head().seen.time_since_epoch() > since; }, 4s));
    const Census first = census(query);
    EXPECT_EQ(first.wrong, 0U);
    rig_.await_whole();
    const Census last = census(query);
    EXPECT_EQ(last.wrong + last.missing, 0U);
    return first.missing;
  }

  Cluster cluster_{kHosts, {.daemons = 0}};
  MapRig rig_{cluster_, {kDefaultPKey}};
};

TEST_F(Publishing, KeepsToItsShareAndPublishesAsItGoes) {
  cluster_.sa().behaviour.record_cost = 30us;
  rig_.settings.share = 0.1;
  const TimePoint start = cluster_.scheduler().now();
  rig_.start();
  cluster_.pass(4s);
  EXPECT_GT(rig_.head().rows, 0U);
  EXPECT_FALSE(rig_.head().whole);
  rig_.await_whole();
  EXPECT_LE(to_seconds(rig_.sa.busy_time) / to_seconds(cluster_.scheduler().now() - start), 0.105);
  EXPECT_EQ(census().missing, 0U);
}

TEST_F(Publishing, YieldsToASlowSaAndStillRenewsItsHead) {
  cluster_.sa().behaviour.reply_delay = 100ms;
  rig_.start();
  for (int second = 0; second < 30; ++second) {
    cluster_.pass(1s);
    ASSERT_LT(cluster_.scheduler().now().time_since_epoch() - rig_.head().seen.time_since_epoch(), 4s);
  }
  EXPECT_LE(to_seconds(rig_.status().sa_time), 0.27 * 30);
  EXPECT_GT(rig_.head().rows, 10U);
}

TEST_F(Publishing, AtRestItSeldomReadsTheLargeTablesAndMakesNoNewVersion) {
  fill();
  const map::Digest version = rig_.head().version;
  cluster_.pass(65s);
  EXPECT_EQ(rig_.head().version, version);
  EXPECT_LE(rig_.sa.topologies, 7U);
  EXPECT_LE(rig_.sa.rows, 65 + kHosts + 1);
  EXPECT_GE(rig_.sa.rows, 60 + kHosts);
}

TEST_F(Publishing, APortThatLeavesCostsNothingAndOneThatArrivesARowAndAColumn) {
  fill();
  cluster_.host(3).unplug();
  EXPECT_EQ(recover(), 0U);
  cluster_.host(3).plug();
  rig_.sa.rows = 0;
  recover();
  EXPECT_EQ(rig_.sa.columns, 1U);
  EXPECT_LE(rig_.sa.rows, 4U) << "with those of the looks";
}

TEST_F(Publishing, TwoPortsThatSwapLidsAndOneWhoseLinkSlowsDown) {
  fill();
  const Lid one = cluster_.host(1).lid();
  cluster_.subnet().set_lid(cluster_.host(1).port(), cluster_.host(2).lid());
  cluster_.subnet().set_lid(cluster_.host(2).port(), one);
  cluster_.host(5).port().info.rate = kRate10;
  recover();
  EXPECT_EQ(rig_.sa.columns, 3U);
}

TEST_F(Publishing, ALinkBetweenSwitchesCostsARowOnEachLeafAndThePortsBehindIt) {
  fill();
  for (size_t host = 1; host <= SurveyLink::kPortsOfLeaf; ++host)
    cluster_.host(host).port().bottleneck = kRate40;
  recover();
  EXPECT_EQ(rig_.status().changes[publisher::Change::trunk], 1U);
  EXPECT_LE(rig_.sa.rows + rig_.sa.columns, 9 + 2 * SurveyLink::kPortsOfLeaf + 5);
}

TEST_F(Publishing, ANewSmOrANewPublisherReadsARowOnEachLeaf) {
  fill();
  cluster_.sa().fail_over();
  recover();
  EXPECT_LE(rig_.sa.rows, 9 + 5U);
  EXPECT_EQ(rig_.head().sm_lid, cluster_.sa().lid());

  rig_.kill();
  cluster_.sa().behaviour.record_cost = 100us;  // Or it has read the oldest rows again by the next look.
  cluster_.host(2).port().info.mtu = kMtu2048;
  rig_.sa.rows = 0;
  rig_.start();
  cluster_.pass(200ms);
  rig_.start();  // Killed again, before it has published any row.
  recover();
  EXPECT_LE(rig_.sa.rows, 40U);
}

TEST_F(Publishing, AFullMemberThatBecomesALimitedOne) {
  rig_.port().info.pkeys.push_back(kTenant);
  for (size_t host = 1; host <= 12; ++host) cluster_.host(host).set_pkeys({kDefaultPKey, kTenant});
  fill();
  for (const size_t host : {2, 3}) {
    cluster_.host(host).set_pkeys({kDefaultPKey, kTenant.limited()});
    cluster_.pass(4s);
    EXPECT_EQ(census({.pkey = kTenant}).wrong, 0U);
  }
  cluster_.pass(2min);
  cluster_.host(4).set_pkeys({kDefaultPKey, kTenant.limited()});
  cluster_.pass(4s);
  EXPECT_EQ(census({.pkey = kTenant}).wrong, 0U);
}

TEST_F(Publishing, ANewPolicy) {
  cluster_.subnet().qos = {{{.service_ids = {{100, 199}}, .sl = 3}}};
  fill();
  cluster_.subnet().qos = {{{.service_ids = {{150, 299}}, .sl = 4}}};
  EXPECT_GT(recover({.pkey = kDefaultPKey, .constraints = {.service_id = 120}}), 0U);
  EXPECT_EQ(rig_.find(cluster_.host(1).port(), cluster_.host(2).port(),
                      {.pkey = kDefaultPKey, .constraints = {.service_id = 299}})
                ->sl,
            4);
}

TEST_F(Publishing, WhatNothingShowsIsFoundByReadingTheOldestRows) {
  fill();
  const Port& from = cluster_.host(70).port();
  const Port& to = cluster_.host(90).port();
  rig_.sa.tamper = [&](PathRecord& path) {
    if (path.sgid == from.info.gid && path.dgid == to.info.gid) path.sl = 9;
  };
  const auto mended = [&] { return rig_.find(from, to).value_or(PathRecord{}).sl == 9; };
  EXPECT_TRUE(run_until(cluster_.scheduler(), mended, publisher::Publisher::kLeastRowAge + 10s));
  EXPECT_EQ(rig_.status().changes[publisher::Change::unexplained], 1U);
}

TEST_F(Publishing, APortThatChangesJustBeforeItsRowIsReadAgainTakesNoOtherRowWithIt) {
  fill();
  rig_.sa.tamper = [&](PathRecord& path) {
    if (path.sgid != cluster_.host(7).gid()) return;
    cluster_.host(7).port().info.rate = kRate10;
    path.rate = Selected<Rate>::exactly(kRate10);
  };
  cluster_.pass(70s);
  EXPECT_EQ(census().wrong, 0U);
  EXPECT_EQ(rig_.status().changes[publisher::Change::unexplained], 0U);
  EXPECT_EQ(rig_.sa.columns, 1U);
}

TEST_F(Publishing, NoHeadIsRenewedWithoutTheSaItsTablesOrTheDisk) {
  fill();
  const std::vector<std::function<void(bool)>> faults{
      [&](bool on) { on ? cluster_.sa().fall_silent() : cluster_.sa().resume(); },
      [&](bool on) { rig_.sa.refuses_topology = on; }, [&](bool on) { rig_.disk_full = on; }};
  for (const auto& fault : faults) {
    cluster_.pass(500ms);
    const map::Head before = rig_.head();
    fault(true);
    cluster_.host(1).move_lid();
    cluster_.pass(15s);
    EXPECT_EQ(rig_.head(), before);
    EXPECT_NE(rig_.status().error, "");
    fault(false);
    rig_.await_whole();
    EXPECT_EQ(census().wrong, 0U);
  }
}

}  // namespace
}  // namespace acmd::sim
