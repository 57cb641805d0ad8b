// The rules of trust that a schedule of a few hosts cannot reach, or meets too seldom.
#include "tests/sim/expect.h"
#include "trust/path_trust.h"

namespace acmd::sim {
namespace {

class Trust : public testing::Test {
 protected:
  static Gid port(uint64_t number) { return {kPrefix, Guid{number}}; }
  static Place at_lid(uint16_t lid) { return {port(2), Lid{lid}, kDefaultPKey}; }

  // Of a path to port 2 at LID 2, from the start.
  Reason reason(Duration age) const {
    const Candidate held{{.dgid = port(2), .dlid = Lid{2}}, PathOrigin::sa_query, start_};
    return trust_.judge(held, {.partition = kDefaultPKey, .at = start_ + age}).reason;
  }

  TimePoint start_ = TimePoint{} + 1h;
  PortInfo own_{.gid = port(1)};
  Term lease_{1min};
  PathTrust trust_{own_, lease_};
};

TEST_F(Trust, AFullTableOfDoubtsForgetsNone) {
  trust_.note(observed::Change{Reason::trap, start_ + 1s, port(2)});
  for (uint64_t other = 0; other < PathTrust::kLimit; ++other)
    trust_.note(observed::Change{Reason::trap, start_ + 2s + Duration{other}, port(3 + other)});
  trust_.note(observed::Presence{at_lid(2), start_ + 3s});
  EXPECT_EQ(reason(3s), Reason::forgotten);
}

TEST_F(Trust, EvidenceThatArrivesLateDoesNotUndoNewer) {
  trust_.note(observed::Presence{at_lid(7), start_ + 2ms});
  trust_.note(observed::Presence{at_lid(2), start_ + 1ms});
  EXPECT_EQ(reason(3ms), Reason::moved);
}

TEST_F(Trust, OlderEvidenceOfAnotherLidDoesNotShowThePortAtThisOne) {
  trust_.note(observed::Presence{at_lid(7), start_ - 1ms});
  EXPECT_EQ(reason(1ms), Reason::not_seen);
}

TEST_F(Trust, APeersMessageNeitherShowsItsPortNorClearsWhatAnotherHasPutInDoubt) {
  trust_.note(observed::Presence{at_lid(2), start_ + 1ms, /*hearsay=*/true});
  EXPECT_EQ(reason(2ms), Reason::not_seen);
  trust_.note(observed::Presence{at_lid(7), start_ + 3ms, /*hearsay=*/true});
  trust_.note(observed::Presence{at_lid(2), start_ + 4ms, /*hearsay=*/true});
  EXPECT_EQ(reason(5ms), Reason::moved);
}

TEST_F(Trust, APortThatAnswersAgainIsWaitedForAgain) {
  trust_.note(observed::Presence{at_lid(2), start_ + 2ms});
  trust_.note(observed::Probe{at_lid(2), start_ + 1ms, /*answered=*/false});
  ASSERT_FALSE(trust_.answers_probes(at_lid(2)));
  trust_.note(observed::Probe{at_lid(2), start_ + 3ms, /*answered=*/true});
  EXPECT_TRUE(trust_.answers_probes(at_lid(2)));
}

TEST_F(Trust, APortThatWasLastSeenBeforeItsSilenceIsNotMute) {
  trust_.note(observed::Presence{at_lid(2), start_ + 1ms});
  trust_.note(observed::Probe{at_lid(2), start_ + 2ms, /*answered=*/false});
  EXPECT_TRUE(trust_.answers_probes(at_lid(2)));
}

TEST_F(Trust, AChangeThatArrivesLateDoesNotUndoANewer) {
  trust_.note(observed::Change{Reason::trap, start_ + 1ms, port(2)});
  trust_.note(observed::Change{Reason::moved, start_ - 1ms, port(2)});
  EXPECT_EQ(reason(2ms), Reason::trap);
}

TEST_F(Trust, APortThatWasSeenUnderTheLastSmIsProbedAgain) {
  const Candidate held{{.dgid = port(2), .dlid = Lid{2}}, PathOrigin::sa_query, start_};
  trust_.note(observed::Presence{at_lid(2), start_ + 1ms});
  trust_.note(observed::Change{Reason::new_sm, start_ + 2ms});
  EXPECT_EQ(
      trust_.judge(held, {.partition = kDefaultPKey, .at = start_ + 3ms, .sa_unavailable = true}).reason,
      Reason::not_seen);
}

TEST_F(Trust, WithoutAnSaAPathIsServedUnlessItWasContradictedOrItsPortSeenElsewhere) {
  Candidate held{{.dgid = port(2), .dlid = Lid{2}}, PathOrigin::fabric_map, start_};
  held.shown = start_;
  const auto in_outage = [&] {
    return trust_.judge(held, {.partition = kDefaultPKey, .at = start_ + 9ms, .sa_unavailable = true}).reason;
  };
  EXPECT_EQ(in_outage(), Reason::fresh);
  trust_.note(observed::Presence{at_lid(7), start_ + 1ms});
  EXPECT_EQ(in_outage(), Reason::not_seen);
  trust_.note(observed::Change{Reason::contradicted, start_ + 2ms, port(2)});
  trust_.note(observed::Presence{at_lid(2), start_ + 3ms});
  EXPECT_EQ(in_outage(), Reason::contradicted);
}

TEST_F(Trust, AnotherMtuIsADifferenceAndANewSmMayNotPickSlsAtRandom) {
  const PathRecord held{.mtu = Selected<Mtu>::exactly(kMtu4096)};
  EXPECT_EQ(trust_.compare(held, PathRecord{.mtu = Selected<Mtu>::exactly(kMtu1024)}, start_),
            Difference::attributes);
  PathRecord other_sl = held;
  other_sl.sl = 1;
  trust_.note(observed::SlChoice{/*random=*/true, start_});
  EXPECT_EQ(trust_.compare(held, other_sl, start_), Difference::none);
  trust_.note(observed::Change{Reason::new_sm, start_});
  EXPECT_EQ(trust_.compare(held, other_sl, start_), Difference::sl);
}

TEST(TrustInAHost, AnAnswerFromBeforeAFlushIsNotKept) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 100ms;
  const Question question = to(cluster.host(2).gid());
  const Asked overtaken = cluster.host(1).ask(question);
  cluster.pass(1ms);
  cluster.host(1).resolver().flush();
  cluster.sa().fall_silent();
  EXPECT_EQ(overtaken.answer().failure, Failure::sa_silent);
}

TEST(TrustInAHost, ASlowReplyToAProbeShowsItsPortOnlyAsOfTheProbe) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(1).resolve(question);
  cluster.pass(2s);
  const Asked probing = cluster.host(1).ask(question);
  cluster.pass(Duration{1});
  cluster.subnet().wire.hang_daemons();
  cluster.pass(1ms);
  cluster.host(2).unplug();
  cluster.pass(900ms);
  cluster.subnet().wire.wake_daemons();
  ASSERT_TRUE(probing.answer().ok());
  cluster.pass(200ms);
  EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
}

TEST(TrustInAHost, ALateAnswerDoesNotReplaceANewerOne) {
  Cluster cluster{2, {.daemons = 1}};
  Question question = to(cluster.host(2).gid());
  question.force_sa = true;
  cluster.sa().behaviour.reply_delay = 100ms;
  const Asked overtaken = cluster.host(1).ask(question);
  cluster.pass(1ms);
  cluster.sa().behaviour.reply_delay = {};
  cluster.host(2).port().bottleneck = kRate10;
  cluster.host(1).resolve(question);
  overtaken.answer();
  question.force_sa = false;
  const Answer answer = cluster.host(1).resolve(question);
  EXPECT_TRUE(gives(answer, cluster.truth(1, 2)));
  EXPECT_TRUE(answer.path_cached);
}

TEST(TrustInAHost, ASlowAnswerShowsItsDestinationOnlyAsOfItsRequest) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.sa().behaviour.reply_delay = 1500ms;
  const Question question = to(cluster.host(2).gid());
  const Asked first = cluster.host(1).ask(question);
  cluster.pass(1ms);
  cluster.host(2).unplug();
  EXPECT_TRUE(first.answer().ok());
  EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
}

TEST(TrustInAHost, NoPathIsConclusiveOnlyWhileItIsNew) {
  Cluster cluster{2, {.daemons = 1}};
  const Question question = to(cluster.host(2).gid());
  cluster.host(2).unplug();
  EXPECT_TRUE(cluster.host(1).resolve(question).conclusive);
  cluster.pass(300ms);
  EXPECT_FALSE(cluster.host(1).resolve(question).conclusive);
}

TEST(TrustInAHost, AHitHasTheTrafficClassThatWasAskedFor) {
  Cluster cluster{2, {.qos = std::vector<QosRule>{{.tclass = 32, .sl = 6}}, .daemons = 1}};
  const Question plain = to(cluster.host(2).gid());
  cluster.host(1).resolve(plain);
  EXPECT_EQ(cluster.host(1).resolve(with(plain, {.tclass = 32})).path.sl, 6);
}

TEST(TrustInAHost, AnAnswerThatContradictsOnePathEndsTrustInTheOthersToItsDestination) {
  Cluster cluster{2, {.daemons = 1}};
  Question plain = to(cluster.host(2).gid());
  const Question small = with(plain, {.mtu = wish<Mtu>("1024")});
  cluster.host(1).resolve(plain);
  cluster.host(1).resolve(small);
  cluster.host(2).port().bottleneck = kRate10;
  plain.force_sa = true;
  cluster.host(1).resolve(plain);
  EXPECT_TRUE(gives(cluster.host(1).resolve(small), cluster.truth(1, 2, small.constraints)));
}

// Host 1 has a file of its paths to the three others.
class TrustInARouteFile : public testing::Test {
 protected:
  TrustInARouteFile() {
    for (size_t number = 2; number <= 4; ++number) {
      const PathRecord path = cluster_.truth(1, number).value();
      routes_.push_back({path.dgid.guid, path.dlid, path.sl, path.mtu.value, path.rate.value});
    }
    cluster_.pass(1min);
    read_file();
  }

  Resolver& resolver() { return cluster_.host(1).resolver(); }
  void read_file() { resolver().preload_routes(cluster_.host(1).port().info.id, routes_, written_); }
  PathOrigin origin(size_t number) {
    return cluster_.host(1).resolve(to(cluster_.host(number).gid())).path_origin;
  }

  Cluster cluster_{4, {.daemons = 1}};
  TimePoint written_ = cluster_.scheduler().now();
  std::vector<RouteEntry> routes_;
};

TEST_F(TrustInARouteFile, OneWrongPathEndsItThoughAnotherIsRight) {
  cluster_.host(2).port().bottleneck = kRate10;
  EXPECT_EQ(origin(2), PathOrigin::sa_query);
  EXPECT_EQ(origin(3), PathOrigin::sa_query);
  EXPECT_EQ(origin(4), PathOrigin::sa_query);
}

TEST_F(TrustInARouteFile, ReadingItAgainDoesNotUndoTheFlushOfADestination) {
  origin(2);
  resolver().flush(Address{cluster_.host(3).gid()});
  read_file();
  origin(4);
  EXPECT_EQ(origin(3), PathOrigin::sa_query);
}

}  // namespace
}  // namespace acmd::sim
