// Hosts that find the publisher by themselves, under the simulated clock. Each check is of a first answer.
#include <gtest/gtest.h>

#include "paths/sources/map_paths.h"
#include "tests/map/rig/served_rig.h"

namespace acmd::sim {
namespace {

using Kind = map::Offer::Kind;

class AutoMap : public testing::Test {
 protected:
  void boot(MapSetting setting = {}) {
    rig_.serve(one(), std::move(setting));
    cluster_.pass(5s);
    cluster_.reset_counts();
    one().clear_log();
  }
  void publish(bool beside_sm = true) {
    rig_.start(beside_sm);
    rig_.map().await_whole();
  }
  Host& one() { return cluster_.host(1); }
  Asked ask(size_t target) { return one().ask(to(cluster_.host(target).gid())); }
  PathOrigin origin(size_t target) {
    const Answer answer = ask(target).answer();
    EXPECT_EQ(answer.path.dlid, cluster_.host(target).lid());
    return answer.path_origin;
  }
  MapView view() { return one().resolver().maps().at(0); }
  map::Offer offer_for(size_t host, PKey partition, size_t claimed = 0) {
    const map::Query query{partition, cluster_.host(claimed != 0 ? claimed : host).gid().guid,
                           /*will_fetch=*/true};
    return rig_.distributor().answer(query, cluster_.host(host).lid(), {});
  }
  bool can_get(const std::string& path) {
    std::optional<bool> got;
    rig_.get(path, [&](const ServedRig::File& file) { got = file.has_value(); });
    cluster_.pass(1ms);
    return got.value();
  }

  Cluster cluster_{20, {.daemons = 1}};
  ServedRig rig_{cluster_};
};

TEST_F(AutoMap, WithNoPublisherNothingChanges) {
  ask(2).answer();
  const Duration plain = ask(3).took();
  size_t target = 3;
  for (const auto otherwise : {ServedRig::Otherwise::refuses, ServedRig::Otherwise::is_silent}) {
    rig_.otherwise = otherwise;
    rig_.queries = 0;
    boot();
    for (int i = 0; i < 8; ++i) {
      cluster_.pass(20s);
      EXPECT_EQ(ask(++target).took(), plain);
    }
    EXPECT_EQ(rig_.queries, 3U) << "at the start, and once a minute";
    EXPECT_EQ(cluster_.sa().load[Ask::path], 8U);
    cluster_.settle();
    EXPECT_EQ(one().logged(""), 0U);
    EXPECT_FALSE(view().has_source);
  }
  EXPECT_EQ(rig_.requests + rig_.helpers_started, 0U);
}

TEST_F(AutoMap, AJobsFirstQuestionGetsTheMapWhateverTheWallClockSays) {
  publish();
  boot();
  for (const auto error : {0min, 10min, -10min}) {
    rig_.host_clock_error = error;
    rig_.requests = rig_.queries = 0;
    cluster_.pass(2min);
    EXPECT_EQ(rig_.requests + rig_.queries, 0U);
    EXPECT_EQ(origin(5), PathOrigin::fabric_map);
  }
  EXPECT_EQ(cluster_.sa().load[Ask::path], view().counts[MapCount::check]);
  EXPECT_EQ(one().logged(""), 0U);
}

TEST_F(AutoMap, APublisherThatComesLaterIsFoundWithinAMinute) {
  boot();
  publish();
  cluster_.pass(1min);
  EXPECT_EQ(origin(2), PathOrigin::sa_query);
  cluster_.pass(1ms);
  EXPECT_EQ(origin(3), PathOrigin::fabric_map);
}

TEST_F(AutoMap, ThePathToThePublisherNeedsNeitherTheMapNorTheSa) {
  publish();
  boot();
  cluster_.pass(10s);  // The path in the offer from the daemon's start has expired.
  rig_.server_hangs = true;
  const Asked asked = one().ask(to(rig_.map().port().info.gid));
  EXPECT_LT(asked.took(), 1ms);
  EXPECT_EQ(asked.answer().path,
            cluster_.subnet().path(one().port(), rig_.map().port(), {.pkey = kDefaultPKey}));
  EXPECT_EQ(cluster_.sa().load[Ask::path], 0U);
}

TEST_F(AutoMap, AServerThatHangsCostsOneDetourAndOneLine) {
  publish();
  boot();
  rig_.server_hangs = true;
  Duration waited{};
  for (size_t target = 2; target <= 20; ++target) {
    waited += ask(target).took();
    cluster_.pass(target < 10 ? 0s : 30s);
  }
  EXPECT_LE(waited, 260ms);
  EXPECT_EQ(one().logged("fabric map"), 1U);
}

TEST_F(AutoMap, AForgedReplayedOrForeignHeadIsRefused) {
  cluster_.host(1).set_pkeys({kDefaultPKey, {0x8001}});
  publish();
  const auto fetch = [this](PKey partition) {
    ServedRig::File file;
    rig_.get(fmt::format("/{}/{}", offer_for(1, partition).secret, map::head_path(partition)),
             [&](ServedRig::File got) { file = std::move(got); });
    cluster_.pass(1ms);
    return file.value();
  };
  const std::vector<uint8_t> old = fetch(kDefaultPKey);
  const map::SigningKey other;
  const std::vector<std::pair<std::function<std::vector<uint8_t>()>, std::string>> cases{
      {[&] { return other.sign(rig_.map().head().to_file()); }, "not signed"},
      {[&] { return rig_.map().head().to_file(); }, "not signed"},
      {[&] { return std::vector{old}; }, "old"},
      {[&] { return fetch({0x8001}); }, "partition 0x8001"}};
  size_t target = 1;
  for (const auto& [make, why] : cases) {
    rig_.tamper = nullptr;
    boot();
    cluster_.pass(4s);
    rig_.tamper = [head = make()](const std::string&, ServedRig::File& file) { file = head; };
    EXPECT_EQ(origin(++target), PathOrigin::sa_query);
    EXPECT_NE(view().error.find(why), std::string::npos) << view().error;
  }
}

TEST_F(AutoMap, AReplyFromAnotherLidCountsForNothing) {
  publish();
  rig_.forged_sender = cluster_.host(7).lid();
  boot();
  EXPECT_EQ(origin(2), PathOrigin::sa_query);
  cluster_.pass(1s);
  EXPECT_EQ(rig_.requests, 0U);
}

TEST_F(AutoMap, ARestartedPublisherAndANewSmAreFoundAgain) {
  publish();
  boot();
  ASSERT_EQ(origin(2), PathOrigin::fabric_map);
  publish();
  cluster_.pass(10s);
  EXPECT_EQ(origin(3), PathOrigin::fabric_map);
  rig_.kill();
  cluster_.sa().fail_over([this] { cluster_.host(4).move_lid(); });
  publish();
  cluster_.pass(3s);
  EXPECT_EQ(origin(4), PathOrigin::fabric_map);
  EXPECT_TRUE(one().warnings().empty());

  rig_.kill();
  cluster_.pass(10s);
  EXPECT_EQ(origin(5), PathOrigin::sa_query);
  EXPECT_FALSE(view().has_source);
  EXPECT_TRUE(one().warnings().empty());
}

TEST_F(AutoMap, AGuidNamesAPublisherElsewhere) {
  rig_.otherwise = ServedRig::Otherwise::is_silent;
  publish(/*beside_sm=*/false);
  boot({.publishers = {rig_.map().port().info.gid.guid}});
  for (size_t target = 2; target < 5; ++target) {
    EXPECT_EQ(origin(target), PathOrigin::fabric_map);
    cluster_.pass(2min);
  }
  EXPECT_EQ(cluster_.sa().load[Ask::path], 1 + view().counts[MapCount::check]);
  rig_.kill();
  boot({.publishers = {cluster_.host(9).gid().guid}});
  origin(6);
  cluster_.pass(2s);
  EXPECT_EQ(one().logged("no publisher answers"), 1U);
}

TEST_F(AutoMap, OnlyMembersLearnWhereAPartitionsMapIs) {
  constexpr PKey kBlue{0x8010};
  cluster_.host(2).set_pkeys({kDefaultPKey.limited(), kBlue});
  cluster_.host(3).set_pkeys({kDefaultPKey, kBlue.limited()});
  publish();
  EXPECT_EQ(offer_for(3, kBlue).kind, Kind::map);
  EXPECT_EQ(offer_for(4, kBlue), map::Offer{});
  EXPECT_EQ(offer_for(4, kBlue, /*claimed=*/2), map::Offer{});
  EXPECT_EQ(rig_.distributor().answer({kBlue, cluster_.host(2).gid().guid}, cluster_.host(2).lid(),
                                      cluster_.host(4).gid()),
            map::Offer{})
      << "a virtual function shares its host's LID, but not its GRH";
  EXPECT_EQ(offer_for(2, kDefaultPKey), map::Offer{}) << "it lists the other tenants' ports";

  const std::string blue = offer_for(2, kBlue).secret.to_string();
  const std::string common = offer_for(4, kDefaultPKey).secret.to_string();
  EXPECT_TRUE(can_get("/" + blue + "/8010/head"));
  for (const std::string& path : {"/" + common + "/8010/head", "/" + common + "/ffff/../8010/head",
                                  std::string{"/8010/head"}, std::string{"//8010/head"}})
    EXPECT_FALSE(can_get(path)) << path;
  EXPECT_EQ(rig_.distributor().hosts(), 3U);

  cluster_.host(2).set_pkeys({kDefaultPKey.limited()});
  cluster_.pass(2 * publisher::Distributor::kSecretLife + 1min);
  EXPECT_EQ(offer_for(2, kBlue), map::Offer{});
  EXPECT_FALSE(can_get("/" + blue + "/8010/head"));
}

TEST_F(AutoMap, AHostThatAsksAgainPushesNobodyBack) {
  publish();
  for (int i = 0; i < 1000; ++i) offer_for(2, kDefaultPKey);
  EXPECT_EQ(offer_for(3, kDefaultPKey).turn, Duration{});
}

TEST_F(AutoMap, AFreshHeadShowsItsPortsSoAJobSendsNoProbe) {
  publish();
  boot();
  const size_t probes = one().port().probes_sent;
  for (size_t target = 2; target <= 20; ++target) EXPECT_EQ(origin(target), PathOrigin::fabric_map);
  EXPECT_EQ(one().port().probes_sent, probes);
}

TEST_F(AutoMap, APortThatGoesIsServedForLessThanASecondWhateverTheHeadsSay) {
  publish();
  boot();
  for (size_t target = 3; target <= 8; ++target) {
    // Enough questions for new heads, which the publisher may date after the port has gone.
    const auto keep_busy = [this](Duration time) {
      for (; time > Duration::zero(); time -= 50ms, cluster_.pass(50ms)) {
        for (size_t other = 9; other <= 20; ++other) ASSERT_TRUE(ask(other).answer().ok());
      }
    };
    keep_busy(static_cast<int>(target) * 150ms);
    ASSERT_EQ(origin(target), PathOrigin::fabric_map);
    cluster_.host(target).unplug();
    keep_busy(1s);
    EXPECT_EQ(ask(target).answer().failure, Failure::no_path) << target;
  }
}

TEST_F(AutoMap, InMidSweepHeadsShowThePortsThatAreLeftAndRenewNoLease) {
  publish();
  boot();
  rig_.map().sa.sweeping = true;
  cluster_.host(3).unplug();
  cluster_.pass(500ms);
  const Duration vouched = rig_.map().head().uptime;
  cluster_.pass(1500ms);
  const size_t probes = one().port().probes_sent;
  for (size_t target = 4; target <= 20; ++target) EXPECT_EQ(origin(target), PathOrigin::fabric_map);
  EXPECT_EQ(one().port().probes_sent, probes);
  EXPECT_EQ(ask(3).answer().failure, Failure::no_path);
  EXPECT_EQ(rig_.map().head().uptime, vouched);
}

TEST_F(AutoMap, ABusyHostRenewsAllItsDestinationsWithAHeadAndAQuietOneProbes) {
  publish();
  boot();
  const auto ask_for_a_while = [this](size_t last, Duration period) {
    rig_.requests = 0;
    const size_t probes = one().port().probes_sent;
    for (Duration time{}; time < 3s; time += period, cluster_.pass(period)) {
      for (size_t target = 2; target <= last; ++target) EXPECT_TRUE(ask(target).done());
    }
    return one().port().probes_sent - probes;
  };
  origin(2);
  EXPECT_GE(ask_for_a_while(2, 200ms), 4U);
  EXPECT_EQ(rig_.requests, 0U);
  for (size_t target = 2; target <= 20; ++target) origin(target);
  EXPECT_LE(ask_for_a_while(20, 200ms), 3 * MapPaths::kWorthAHead);
  EXPECT_LE(rig_.requests, 3s / map::kServedInterval);
}

TEST_F(AutoMap, ABusyHostSpendsAtMostAThirdOfItsTimeOnASlowServersHeads) {
  publish();
  boot();
  origin(2);
  rig_.servers.request_time = 400ms * rig_.servers.processes;
  rig_.requests = 0;
  for (Duration time{}; time < 12s; time += 100ms, cluster_.pass(100ms)) {
    for (size_t target = 2; target <= 20; ++target) EXPECT_EQ(origin(target), PathOrigin::fabric_map);
  }
  EXPECT_GE(rig_.requests, 5U);
  EXPECT_LE(rig_.requests, 11U);
}

TEST_F(AutoMap, AHeadShowsNoPortOnAFabricThatIsReadInTurn) {
  publish();
  EXPECT_TRUE(rig_.map().head().shows_ports);
  rig_.map().settings.limits.whole_reading = {};
  publish();
  cluster_.host(3).unplug();
  rig_.map().await_whole();
  EXPECT_FALSE(rig_.map().head().shows_ports);
  boot();
  const size_t probes = one().port().probes_sent;
  EXPECT_EQ(origin(2), PathOrigin::fabric_map);
  EXPECT_EQ(one().port().probes_sent, probes + 1);
}

TEST_F(AutoMap, QuestionsThatHaveWaitedForTheMapStillGetTheirTimeToProbe) {
  rig_.map().settings.limits.whole_reading = {};
  rig_.servers.request_time = 110ms;
  publish();
  cluster_.host(20).unplug();
  rig_.map().await_whole();
  ASSERT_FALSE(rig_.map().head().shows_ports);
  boot();
  cluster_.subnet().probe_faults.delay = 45ms;
  std::vector<Asked> all;
  for (size_t target = 2; target < 20; ++target) all.push_back(ask(target));
  Duration longest{};
  for (const Asked& asked : all) {
    EXPECT_EQ(asked.answer().path_origin, PathOrigin::fabric_map);
    longest = std::max(longest, asked.took());
  }
  EXPECT_GT(longest, kLongestDetour);
  EXPECT_EQ(cluster_.sa().load[Ask::path], 0U);
}

TEST(AutoMapInACrowd, ManyQuestionsWaitForTheirTurnAndOneDoesNot) {
  Cluster cluster{20, {.daemons = 2}};
  ServedRig rig{cluster};
  rig.servers.request_time = 25ms;  // So that the other 18 hosts are a crowd.
  rig.start();
  rig.map().await_whole();
  for (const size_t number : {1U, 2U}) rig.serve(cluster.host(number));
  cluster.pass(2min);
  for (size_t number = 3; number <= 20; ++number) {
    rig.distributor().answer({kDefaultPKey, cluster.host(number).gid().guid, true},
                             cluster.host(number).lid(), {});
  }
  std::vector<Asked> many;
  for (size_t target = 3; target <= 10; ++target)
    many.push_back(cluster.host(1).ask(to(cluster.host(target).gid())));
  const Asked single = cluster.host(2).ask(to(cluster.host(3).gid()));
  EXPECT_LT(single.took(), 1ms);
  for (const Asked& asked : many) {
    EXPECT_EQ(asked.answer().path_origin, PathOrigin::fabric_map);
    EXPECT_GT(asked.took(), 500ms);
  }
}

}  // namespace
}  // namespace acmd::sim
