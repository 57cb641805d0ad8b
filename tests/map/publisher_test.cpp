// The publisher on a simulated fabric: what it gives, what that costs the SA, and how long it takes.
#include <gtest/gtest.h>

#include "tests/map/rig/judged_publisher.h"
#include "tests/map/rig/publisher_rig.h"

namespace acmd::sim {
namespace {

constexpr PKey kTenant{0x8005};
constexpr publisher::TableLimits kAsIfLarge{.most_records = 8, .whole_reading = {}};

Link link_of(unsigned gbps) { return Link::of(Rate::from_mbps(1000 * gbps).value()); }

class Publishing : public testing::Test {
 protected:
  explicit Publishing(const TreeShape& shape = {}) : rig_(shape) {}

  void fill() {
    rig_.sweep();
    rig_.start();
    rig_.await_whole();
  }

  void expect_whole(PKey pkey = kDefaultPKey, std::optional<uint64_t> service_id = {}) {
    const PublisherRig::Census census = rig_.census(pkey, service_id);
    EXPECT_GT(census.paths, 0U);
    EXPECT_EQ(census.missing, 0U);
    EXPECT_EQ(census.wrong, 0U);
  }

  void await_head() {
    const map::WallTime since = wall_time(rig_.scheduler);
    const TimePoint limit = rig_.scheduler.now() + map::kLease;
    while (rig_.store.head().seen <= since) ASSERT_TRUE(rig_.scheduler.run_next(limit));
  }

  size_t logged(std::string_view text) const {
    return static_cast<size_t>(std::ranges::count_if(
        rig_.log, [&](const std::string& line) { return line.find(text) != std::string::npos; }));
  }

  PublisherRig rig_;
  SwitchedFabric& fabric_ = rig_.fabric;
};

TEST(PublisherSchedules, EachAnswerWasTheSasAndTheMapEndsWhole) {
  PublisherVerdict all;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    const PublisherVerdict verdict = judge_publisher(seed);
    ASSERT_EQ(verdict.objection, "") << "seed " << seed;
    all.answers += verdict.answers;
    all.excused += verdict.excused;
  }
  EXPECT_GT(all.answers, 50'000U);
  EXPECT_LT(all.excused, all.answers / 20);
}

TEST_F(Publishing, TheFirstHeadAfterEachChangeIsWholeWithoutATableOfPaths) {
  for (const publisher::TableLimits limits : {publisher::TableLimits{}, kAsIfLarge}) {
    rig_.settings.limits = limits;
    fill();
    const std::vector<std::function<void()>> changes{
        [&] { fabric_.trunks.front().link = link_of(25); },
        [&] { fabric_.hosts[4].up = false; },
        [&] { fabric_.trunks.back().link = link_of(40); },
        [&] { fabric_.hosts[4].up = true; },
        [&] { fabric_.trunks[3].up = false; },
        [&] { ++fabric_.routing_seed; },
        [&] { fabric_.trunks[0].up = false; },  // Two leaves now share no plane.
        [&] { fabric_.trunks[0].up = fabric_.trunks[3].up = true; },
        [&] { fabric_.hosts[7].node.ports[1].link.mtu = {4}; },
        [&] {
          fabric_.trunks.front().link = fabric_.trunks.back().link = fabric_.hosts[7].node.ports[1].link = {};
        }};
    for (size_t i = 0; i < changes.size(); ++i) {
      SCOPED_TRACE(i);
      changes[i]();
      rig_.sweep();
      await_head();
      expect_whole();
    }
  }
  EXPECT_EQ(rig_.path_tables, 0U);
  EXPECT_EQ(rig_.status().changes[publisher::Change::unexplained], 0U);
}

TEST_F(Publishing, APairWithNoRouteBackHasNoPath) {
  fabric_.missing_route = {fabric_.hosts[0].node.ports[1].peer, fabric_.hosts[9].lid};
  fill();
  expect_whole();
  EXPECT_EQ(rig_.census().paths, 18U * 18U - 6);
  EXPECT_EQ(rig_.errors_logged, 0U);
}

TEST_F(Publishing, AtRestItMakesNoNewVersionAndLightSweepsChangeThatNot) {
  fabric_.trunks.front().link = link_of(25);
  fill();
  const map::Digest version = rig_.store.head().version;
  for (int i = 0; i < 6; ++i) {
    fabric_.light_sweep();
    rig_.pass(10s);
  }
  EXPECT_EQ(rig_.store.head().version, version);
  EXPECT_EQ(rig_.status().changes[publisher::Change::sweep], 0U);
}

TEST_F(Publishing, AHeadShowsItsPortsOnlyWhileTheSmHasLeftThemAlone) {
  fill();
  await_head();
  ASSERT_TRUE(rig_.store.head().shows_ports);
  fabric_.light_sweep();
  await_head();
  EXPECT_TRUE(rig_.store.head().shows_ports);
  for (int i = 0; i < 30; ++i) {
    fabric_.sweep(500ms);
    rig_.pass(300ms);
  }
  EXPECT_FALSE(rig_.store.head().shows_ports);
}

TEST_F(Publishing, KeepsToItsShareAndRenewsItsHeadWhileTheSmNeverRests) {
  rig_.settings.share = 0.001;
  fill();
  const Duration before = rig_.busy_time;
  for (int i = 0; i < 200; ++i) {
    fabric_.sweep(500ms);
    rig_.pass(300ms);
    ASSERT_TRUE(rig_.store.head().age(wall_time(rig_.scheduler)));
  }
  EXPECT_LE(to_seconds(rig_.busy_time - before), 0.001 * 65);
}

TEST_F(Publishing, TimeSpentQueueingAtABusySaDoesNotSlowItFurther) {
  fabric_.trunks.front().link = link_of(25);
  fill();
  rig_.reply_delay = 250ms;
  rig_.pass(10s);
  fabric_.hosts[4].up = false;
  rig_.sweep();
  await_head();
  expect_whole();
  EXPECT_LT(rig_.status().sa_time, 100ms);
}

TEST_F(Publishing, TwoHundredTenantsNeedNoMembershipAndLeaveNoErrorInTheLog) {
  for (size_t i = 0; i < 200; ++i) {
    const PKey tenant{static_cast<uint16_t>(0x8100 + i)};
    fabric_.hosts[1 + i % 17].node.pkeys.push_back(tenant);
    fabric_.hosts[1 + (i + 5) % 17].node.pkeys.push_back(tenant.limited());
    fabric_.hosts[1 + (i + 9) % 17].node.pkeys.push_back(tenant.limited());
  }
  fill();
  EXPECT_EQ(rig_.store.partitions().size(), 201U);
  expect_whole({0x8100});
  expect_whole({0x8100 + 199});
  fabric_.hosts[3].node.pkeys.push_back(kTenant);
  rig_.sweep();
  await_head();
  expect_whole(kTenant);
  EXPECT_EQ(rig_.errors_logged, 0U);
}

TEST_F(Publishing, WithoutTheKeyLimitedMembersGetNoAnswerAndTenantsAreNamed) {
  rig_.settings.has_key = false;
  fabric_.hosts[0].node.pkeys.push_back(kTenant);
  for (size_t i = 1; i < 7; ++i) fabric_.hosts[i].node.pkeys = {kDefaultPKey.limited()};
  fill();
  rig_.pass(1min);
  const PublisherRig::Census census = rig_.census();
  EXPECT_EQ(census.wrong, 0U);
  EXPECT_EQ(census.paths - census.missing, 12U * 18U) << "each full member's row";
  EXPECT_LT(rig_.errors_logged, 15U);
  EXPECT_NE(rig_.status().unmapped.at(kTenant).find("SA key"), std::string::npos);
  EXPECT_NE(rig_.status().partitions.at(kDefaultPKey).problem.find("SA key"), std::string::npos);
}

TEST_F(Publishing, AnSaThatIgnoresTablesGetsOneMessageWhichNamesTheKey) {
  rig_.ignores = [](const SaHeader& header) { return header.attribute != SaAttribute::class_port_info; };
  rig_.start();
  rig_.pass(5min);
  ASSERT_EQ(rig_.log.size(), 1U) << rig_.log.back();
  EXPECT_EQ(logged("--sa-key-file"), 1U);
  rig_.ignores = {};
  rig_.await_whole();
}

TEST_F(Publishing, AnSlThatDependsOnThePairIsFoundBeforeTheFirstHead) {
  const Guid one = fabric_.hosts[0].node.guid;
  fabric_.set_quirk([&](PathRecord& path) {
    const auto leaf_of = [&](Guid guid) {
      return fabric_.sm().view.nodes.at(fabric_.sm().lids.at(guid)).ports[1].peer;
    };
    if (leaf_of(path.sgid.guid) == leaf_of(one) &&
        leaf_of(path.dgid.guid) == leaf_of(fabric_.hosts[9].node.guid))
      path.sl = 1;
  });
  rig_.store.on_head = [&](const auto&) { EXPECT_EQ(rig_.census().wrong, 0U); };
  fill();
  expect_whole();
  EXPECT_EQ(logged("the SL depends on the pair"), 1U);
}

TEST_F(Publishing, OnlyTheClassThatTheModelGetsWrongIsWithdrawnAndRead) {
  fabric_.hosts[1].node.ports[1].link = fabric_.hosts[2].node.ports[1].link = link_of(40);
  fabric_.policy = {{{.sources = {fabric_.hosts[1].node.guid, fabric_.hosts[2].node.guid}, .sl = 2}}};
  fill();
  fabric_.set_quirk([&](PathRecord& path) {
    if (path.slid == fabric_.hosts[1].lid) path.mtu = Selected<Mtu>::exactly({3});
  });
  rig_.store.on_head = [&](const auto&) { EXPECT_LE(rig_.census().missing, 2U * 18U); };
  rig_.pass(2min);
  expect_whole();
  EXPECT_GT(rig_.path_tables, 0U);
  EXPECT_LE(rig_.path_tables, 8U);
}

TEST_F(Publishing, APolicyThatItWasNotGivenMakesItReadEachRow) {
  fabric_.policy = {{{.destinations = {fabric_.hosts[5].node.guid}, .sl = 2}}};
  rig_.read_policy = [] { return fail("there is none"); };
  rig_.store.on_head = [&](const auto&) { EXPECT_EQ(rig_.census().wrong, 0U); };
  fill();
  expect_whole();
  EXPECT_EQ(rig_.census(kDefaultPKey, 1).missing, 18U * 18U);
}

TEST_F(Publishing, SlsThatTheSaPicksAtRandomAreNoCauseToReadAgain) {
  fabric_.set_quirk([&](PathRecord& path) { path.sl = static_cast<uint8_t>(rig_.scheduler.random() % 2); });
  fill();
  const size_t tables = rig_.path_tables;
  rig_.pass(1min);
  EXPECT_TRUE(rig_.store.head().random_sls && rig_.store.head().whole);
  EXPECT_EQ(rig_.path_tables, tables);
}

TEST(PublishingRandomSls, AClassWhoseFirstSamplesAgreeByChanceIsNotContradictedLater) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    PublisherRig rig{{}, seed};
    rig.fabric.hosts[1].node.ports[1].link = link_of(40);  // For classes that are seldom drawn.
    rig.fabric.set_quirk(
        [&](PathRecord& path) { path.sl = static_cast<uint8_t>(rig.scheduler.random() % 2); });
    rig.sweep();
    rig.start();
    rig.await_whole();
    const uint64_t unexplained = rig.status().changes[publisher::Change::unexplained];
    rig.pass(1min);
    EXPECT_EQ(rig.status().changes[publisher::Change::unexplained], unexplained) << "seed " << seed;
  }
}

TEST_F(Publishing, ARestartOfTheSmThatNothingShowsIsNoticed) {
  fabric_.trunks.front().link = link_of(25);
  fill();
  ++fabric_.routing_seed;
  fabric_.restart_sm(fabric_.activity());
  ASSERT_GT(rig_.census().wrong, 0U);
  await_head();
  expect_whole();
}

TEST_F(Publishing, ACountThatFallsOrASilenceTellsOfARestart) {
  fill();
  fabric_.restart_sm(fabric_.activity() - 1);
  await_head();
  EXPECT_EQ(rig_.status().changes[publisher::Change::sm], 1U);
  rig_.pass(5s);
  const uint64_t sweeps = rig_.status().changes[publisher::Change::sweep];
  rig_.ignores = [](const SaHeader&) { return true; };
  rig_.pass(1500ms);
  rig_.ignores = {};
  await_head();
  EXPECT_EQ(rig_.status().changes[publisher::Change::sweep], sweeps + 1);
}

TEST_F(Publishing, ARoundThatASweepOvertakesWritesNoHead) {
  fill();
  Link& link = fabric_.hosts[4].node.ports[1].link;
  rig_.ignores = [&](const SaHeader& header) {
    if (static_cast<uint16_t>(header.attribute) == UMAD_SA_ATTR_LINEAR_FT_REC && link == Link{}) {
      link = link_of(40);
      fabric_.sweep({});
    }
    return false;
  };
  rig_.store.on_head = [&](const auto&) { expect_whole(); };
  rig_.sweep();
  await_head();
  EXPECT_EQ(link, link_of(40));
}

TEST_F(Publishing, AHeadThatCannotWaitForSweepsToEndShowsNoPort) {
  fill();
  rig_.ignores = [&](const SaHeader& header) {
    if (static_cast<uint16_t>(header.attribute) == UMAD_SA_ATTR_LINEAR_FT_REC) fabric_.sweep({});
    return false;
  };
  rig_.sweep();
  await_head();
  EXPECT_FALSE(rig_.store.head().shows_ports);
}

TEST_F(Publishing, ARoundInWhichQosComesWritesNoHead) {
  rig_.read_policy = [] { return fail("there is none"); };
  fill();
  rig_.ignores = [&](const SaHeader& header) {
    if (static_cast<uint16_t>(header.attribute) == UMAD_SA_ATTR_LINEAR_FT_REC && !fabric_.policy) {
      fabric_.policy = {{{.service_ids = ServiceIdRange{1, 1}, .sl = 2}}};
      fabric_.restart_sm(fabric_.activity());
    }
    return false;
  };
  rig_.sweep();
  await_head();
  ASSERT_TRUE(fabric_.policy);
  EXPECT_EQ(rig_.census(kDefaultPKey, 1).wrong, 0U);
}

TEST_F(Publishing, ARoundInWhichThePolicyChangesWritesNoHead) {
  const PolicyRules narrow{{.service_ids = ServiceIdRange{1, 1}, .sl = 2}};
  fabric_.policy = {{{.service_ids = ServiceIdRange{1, 10}, .sl = 2}}};
  fill();
  bool changed = false;
  rig_.ignores = [&](const SaHeader& header) {
    if (static_cast<uint16_t>(header.attribute) == UMAD_SA_ATTR_LINEAR_FT_REC &&
        !std::exchange(changed, true)) {
      fabric_.policy = narrow;
      fabric_.restart_sm(fabric_.activity());
    }
    return false;
  };
  rig_.sweep();
  await_head();
  ASSERT_TRUE(changed);
  EXPECT_EQ(rig_.census(kDefaultPKey, 5).wrong, 0U);
}

TEST_F(Publishing, APolicyFileThatTheSmHasNotLoadedYetChangesNoPath) {
  fabric_.policy = {{{.service_ids = ServiceIdRange{5, 10}, .sl = 2}}};
  fill();
  fabric_.policy = PolicyRules{};
  rig_.pass(10s);
  expect_whole(kDefaultPKey, 7);
}

TEST_F(Publishing, AfterAFailedRoundItReadsTheTablesAgain) {
  fill();
  rig_.ignores = [](const SaHeader&) { return true; };
  const TimePoint limit = rig_.scheduler.now() + 1min;
  while (rig_.status().failed_rounds == 0) ASSERT_TRUE(rig_.scheduler.run_next(limit));
  rig_.ignores = {};
  const uint64_t sweeps = rig_.status().changes[publisher::Change::sweep];
  await_head();
  EXPECT_EQ(rig_.status().changes[publisher::Change::sweep], sweeps + 1);
}

TEST_F(Publishing, WhereTheSaContradictsTheTablesItReadsThemAndNoPaths) {
  fill();
  for (size_t host = 1; host <= 5; ++host) fabric_.hosts[host].node.ports[1].link = link_of(40);
  fabric_.restart_sm(fabric_.activity());
  rig_.pass(5s);
  expect_whole();
  EXPECT_EQ(rig_.path_tables, 0U);
}

TEST_F(Publishing, SlsThatDifferInOneClassWithdrawTheOthersToo) {
  rig_.settings.share = 0.001;
  const Lid slow = fabric_.hosts[1].lid;
  fabric_.hosts[1].node.ports[1].link = link_of(40);
  fabric_.set_quirk([&](PathRecord& path) {
    const bool by_slow_link = path.slid == slow || path.dlid == slow;
    path.sl = by_slow_link ? path.dlid == fabric_.hosts[9].lid : (path.slid.value + path.dlid.value) % 2 != 0;
  });
  rig_.store.on_head = [&](const auto&) { EXPECT_EQ(rig_.census().wrong, 0U); };
  fill();
  expect_whole();
}

TEST_F(Publishing, ASweepEndsTheRowsThatWereRead) {
  fabric_.policy = PolicyRules{};
  rig_.read_policy = [] { return fail("there is none"); };
  fill();
  fabric_.policy = {
      {{.sources = {fabric_.hosts[4].node.guid}, .destinations = {fabric_.hosts[5].node.guid}, .sl = 2}}};
  rig_.sweep();
  await_head();
  EXPECT_EQ(rig_.census().wrong, 0U);
}

TEST_F(Publishing, AfterASweepEvenARareClassIsConfirmedAgain) {
  fabric_.hosts[1].node.ports[1].link = link_of(40);
  fill();
  for (uint8_t sl = 1; sl < 12; ++sl) {
    fabric_.set_quirk([sl, slow = fabric_.hosts[1].lid](PathRecord& path) {
      if (path.slid == slow || path.dlid == slow) path.sl = sl;
    });
    rig_.sweep();
    await_head();
    EXPECT_EQ(rig_.census().wrong, 0U) << unsigned{sl};
    rig_.await_whole();
  }
}

TEST(PublishingOfAliases, NoHeadShowsOneThatHasGone) {
  PublisherRig rig{{.pods = 4, .leaves = 8, .hosts = 16}};
  const Guid alias{0xA11A5};
  rig.fabric.set_aliases(5, {alias});
  rig.sweep();
  rig.start();
  rig.await_whole();
  const uint64_t prefix = rig.store.head().prefix;
  const PathQuery to_alias{
      .sgid = {prefix, rig.fabric.hosts[1].node.guid}, .dgid = {prefix, alias}, .pkey = kDefaultPKey};
  ASSERT_TRUE(rig.find(rig.fabric.hosts[1], to_alias));
  rig.fabric.set_aliases(5, {});
  rig.store.on_head = [&](const auto&) {
    EXPECT_FALSE(rig.store.head().shows_ports && rig.find(rig.fabric.hosts[1], to_alias));
  };
  rig.pass(20s);
  EXPECT_TRUE(rig.store.head().shows_ports);
}

TEST(ClassesOfPaths, APathThatTheTablesDoNotPredictMustShowTwice) {
  using State = publisher::ClassRecord::State;
  const Rate rate = Rate::from_mbps(40'000).value();
  const std::array<publisher::Sample, 1> samples{
      {{.path = map::Traits::of(
            {.mtu = Selected<Mtu>::exactly(Mtu{4}), .rate = Selected<Rate>::exactly(rate)})}}};
  const auto expected = publisher::Capacity::of(rate, Mtu{5});
  publisher::ClassRecord record;
  record.note(samples, expected, {});
  EXPECT_EQ(record.state(), State::open);
  record.note(samples, expected, {});
  EXPECT_EQ(record.state(), State::confirmed);
}

TEST(ChangesOfTheSm, AnotherGuidIsANewSmWhateverItsCount) {
  const Scheduler scheduler{1};
  publisher::ChangeDetector detector{scheduler};
  detector.note(publisher::SmRecord{.guid = Guid{1}, .activity = 100});
  detector.take_activity();
  detector.note(publisher::SmRecord{.guid = Guid{2}, .activity = 100});
  EXPECT_EQ(detector.take_activity(), publisher::Activity::new_sm);
}

TEST_F(Publishing, OnALargeFabricAPartitionThatIsAPortGroupIsReadAfterEachSweep) {
  rig_.settings.limits = kAsIfLarge;
  fabric_.policy = {{{.destinations_in = kTenant, .sl = 2}}};
  fill();
  for (size_t host = 1; host < 9; ++host) {
    fabric_.hosts[host].node.pkeys.push_back(kTenant);
    rig_.sweep();
    await_head();
    expect_whole();
  }
}

TEST_F(Publishing, OnALargeFabricPairsThatALostTrunkPartsAreFoundInTheTables) {
  rig_.settings.limits = kAsIfLarge;
  fill();
  fabric_.trunks[0].up = fabric_.trunks[3].up = false;
  rig_.sweep();
  await_head();
  expect_whole();
  EXPECT_EQ(rig_.census().paths, 18U * 18U - 2 * 9);
  EXPECT_EQ(rig_.errors_logged, 0U);
}

// Its classes are too large for a sample to find a swap by chance.
class SwappedCables : public Publishing {
 protected:
  static constexpr size_t kHostsOfLeaf = 12;

  SwappedCables() : Publishing({.leaves = 4, .hosts = kHostsOfLeaf}) {
    rig_.settings.limits = kAsIfLarge;
    fabric_.engine = SwitchedFabric::Engine::shortest_paths;
  }

  // No port is seen to be down.
  void expect_the_next_head_right() {
    rig_.sweep();
    await_head();
    expect_whole();
  }
  void swap_hosts_of_two_leaves() {
    for (size_t host = 1; host <= 3; ++host) {
      SwitchedFabric::swap_cables(fabric_.hosts[host], fabric_.hosts[kHostsOfLeaf + host]);
      expect_the_next_head_right();
    }
  }
};

TEST_F(SwappedCables, OfHostsBehindASlowTrunk) {
  fabric_.trunks[0].link = link_of(40);
  fill();
  swap_hosts_of_two_leaves();
}

TEST_F(SwappedCables, OfTrunksThatLeadToASlowOne) {
  fabric_.trunks.back().link = link_of(40);
  fill();
  for (size_t trunk = 8; trunk < 16; trunk += 2) {
    SwitchedFabric::swap_upper_ends(fabric_.trunks[trunk], fabric_.trunks[trunk + 1]);
    expect_the_next_head_right();
  }
}

TEST_F(SwappedCables, OfHostsThatAreFasterThanTheTrunks) {
  for (SwitchedFabric::Host& host : fabric_.hosts) host.node.ports[1].link = link_of(200);
  fill();
  swap_hosts_of_two_leaves();
}

TEST_F(SwappedCables, OfHostsWhoseSocketsDifferInTheirMtu) {
  fabric_.narrow_sockets = fabric_.hosts[1].node.ports[1].peer;
  fill();
  swap_hosts_of_two_leaves();
}

TEST_F(Publishing, NamesTheSlowCablesWithTheirShareOfThePaths) {
  fabric_.trunks.front().link = link_of(25);
  fabric_.hosts[17].node.ports[1].link = link_of(56);
  fill();
  double at_25 = 0;
  for (const auto& from : fabric_.hosts) {
    for (const auto& to : fabric_.hosts) {
      const auto path =
          fabric_.sm().path({{kPrefix, from.node.guid}, {kPrefix, to.node.guid}, {}, {}, kDefaultPKey});
      at_25 += path.value().rate.value.mbps() == 25'000 ? 1 : 0;
    }
  }
  std::map<std::set<std::string>, double> shares;
  for (const auto& cable : rig_.status().slow_cables)
    shares[{cable.one.description, cable.other.description}] = cable.share;
  EXPECT_EQ(shares, (decltype(shares){{{"leaf0", "aggregation0"}, at_25 / (18 * 17)},
                                      {{"node18", "leaf5"}, 2.0 / 18}}));
}

TEST_F(Publishing, NoHeadIsRenewedWithoutTheSaItsTablesOrTheDisk) {
  fill();
  const std::vector<std::function<void()>> faults{
      [&] { rig_.ignores = [](const SaHeader&) { return true; }; },
      [&] { rig_.ignores = [](const SaHeader& header) { return header.method == SaMethod::get_table; }; },
      [&] { rig_.store.refuses = [] { return true; }; }};
  for (const auto& fault : faults) {
    const map::Head before = rig_.store.head();
    fault();
    std::swap(fabric_.hosts[1].lid, fabric_.hosts[2].lid);
    rig_.sweep();
    rig_.pass(15s);
    EXPECT_EQ(rig_.store.head(), before);
    EXPECT_NE(rig_.status().error, "");
    rig_.ignores = {};
    rig_.store.refuses = {};
    rig_.await_whole();
    expect_whole();
  }
}

// The SA client sends a request again whose answer takes over 200 ms, which must not count as a restart of
// the SM.
TEST_F(Publishing, ATableThatComesLateIsNoCauseToReadAgain) {
  rig_.ignores = [&](const SaHeader& header) {
    rig_.reply_delay = header.attribute == SaAttribute::node_record ? 300ms : 0ms;
    return false;
  };
  fill();
  rig_.sweep();
  rig_.pass(1min);
  EXPECT_EQ(rig_.status().changes[publisher::Change::sweep], 1U);
}

class PublishingLarge : public Publishing {
 protected:
  PublishingLarge() : Publishing({.pods = 4, .leaves = 16, .hosts = 12, .planes = 4, .cores = 2}) {}
};

TEST_F(PublishingLarge, ARebootCostsAHostASmallPatchAndTheSaAPartOfItsTables) {
  rig_.settings.limits = {.most_records = 1000, .whole_reading = {}};
  fabric_.trunks.front().link = link_of(25);
  fill();
  const Duration first_reading = rig_.busy_time;
  const size_t base = rig_.store.bytes_fetched;
  for (const bool up : {false, true}) {
    const Duration before = rig_.busy_time;
    fabric_.hosts[100].up = up;
    rig_.sweep();
    await_head();
    if (up) {
      EXPECT_LT(rig_.busy_time - before, first_reading / 2);
    }
    EXPECT_EQ(rig_.store.head().base_size, up ? 0 : base);
  }
  EXPECT_LT(rig_.store.bytes_fetched - base, 300U);

  ++fabric_.routing_seed;
  fabric_.hosts[200].node.ports[1].link = link_of(40);
  rig_.sweep();
  await_head();
  EXPECT_EQ(rig_.store.head().base_size, base);
  const PublisherRig::Census census = rig_.census(kDefaultPKey, {}, 5000);
  EXPECT_EQ(census.missing + census.wrong, 0U);
}

}  // namespace
}  // namespace acmd::sim
