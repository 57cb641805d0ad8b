// From a GID to a path: constraints, QoS and failures.
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

const std::vector<QosRule> kPolicy{{.service_ids = ServiceIdRange{100, 109}, .sl = 3},
                                   {.qos_class = 7, .sl = 5}};

TEST(Constraints, EveryAnswerIsTheSasColdOrCached) {
  for (const bool qos : {false, true}) {
    Cluster cluster{3, {.qos = qos ? std::optional{kPolicy} : std::nullopt, .daemons = 1}};
    cluster.host(3).port().info.rate = kRate40;
    cluster.host(3).port().info.mtu = kMtu2048;
    const auto below = [&](unsigned limit) {
      return static_cast<uint8_t>(cluster.scheduler().random() % limit);
    };
    const auto selector = [&] { return Selector{below(4)}; };
    for (int i = 0; i < 1500; ++i) {
      PathConstraints wishes{.reversible = below(4) != 0};
      if (below(3) == 0) wishes.mtu = {selector(), {static_cast<uint8_t>(1 + below(5))}};
      if (below(3) == 0)
        wishes.rate = {selector(), std::array{kRate10, kRate40, kRate100, Rate{2}}[below(4)]};
      if (below(5) == 0) wishes.lifetime = {selector(), {static_cast<uint8_t>(17 + below(3))}};
      if (below(5) == 0) wishes.sl = below(4);
      if (below(5) == 0) wishes.qos_class = 6 + below(2);
      if (below(3) == 0) wishes.service_id = 108 + below(4);
      const size_t target = 2 + below(2);
      const Answer answer = cluster.host(1).resolve(with(to(cluster.host(target).gid()), wishes));
      const auto truth = cluster.truth(1, target, wishes);
      ASSERT_TRUE(gives(answer, truth)) << wishes.to_string();
      ASSERT_EQ(answer.failure, truth ? Failure::none : Failure::no_path);
    }
  }
}

TEST(Constraints, TheBestPathAnswersWhatItPlainlyMeets) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  for (const PathConstraints& wishes :
       {PathConstraints{.rate = wish<Rate>(">40")},
        PathConstraints{.mtu = wish<Mtu>("4096"), .rate = wish<Rate>("best")}}) {
    EXPECT_TRUE(cluster.host(1).ask(with(to("node2"), wishes)).done()) << wishes.to_string();
  }
}

TEST(Constraints, AnUnmetOneDoesNotHarmTheBestPath) {
  Cluster cluster{2};
  cluster.host(1).resolve("node2");
  EXPECT_EQ(cluster.host(1).resolve(with(to("node2"), {.rate = wish<Rate>("10")})).failure, Failure::no_path);
  EXPECT_TRUE(cluster.host(1).ask("node2").done());
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(SharedLid, VirtualFunctionsOfOnePortDoNotKeepEachOtherInDoubt) {
  Cluster cluster{3, {.daemons = 1}};
  Host& host = cluster.host(1);
  cluster.subnet().set_lid(cluster.host(3).port(), cluster.host(2).lid());
  for (int round = 0; round < 10; ++round) {
    for (const size_t n : {2, 3}) {
      ASSERT_TRUE(gives(host.resolve(to(cluster.host(n).gid())), cluster.truth(1, n)));
      hear(host, peer_request(Cluster::name(n), "ghost").encode(),
           {cluster.host(n).gid(), cluster.host(n).lid(), 7});
    }
  }
  EXPECT_EQ(cluster.sa().load[Ask::path], 2U);
}

TEST(Qos, WithoutItAllServiceIdsShareOneQuery) {
  Cluster cluster{2};
  std::vector<Asked> asked;
  for (uint64_t id = 1; id <= 200; ++id)
    asked.push_back(cluster.host(1).ask(with(to("node2"), {.service_id = id})));
  for (const Asked& each : asked) EXPECT_TRUE(gives(each.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(cluster.sa().load[Ask::path], 1U);
  EXPECT_LE(cluster.sa().load[Ask::features], 1U);
}

TEST(Qos, ServiceIdsOutsideTheListedRangesShareOneQuery) {
  Cluster cluster{2, {.options = {.qos_service_ids = {{{100, 109}}}}, .qos = kPolicy}};
  for (uint64_t id = 1; id <= 200; ++id) {
    const PathConstraints wishes{.service_id = id};
    ASSERT_TRUE(gives(cluster.host(1).resolve(with(to("node2"), wishes)), cluster.truth(1, 2, wishes)));
  }
  EXPECT_LE(cluster.sa().load[Ask::path], 11U);
}

TEST(Qos, IsAssumedUntilTheSaHasSaid) {
  Cluster cluster{2, {.qos = kPolicy, .daemons = 0}};
  cluster.host(1).start();
  const Asked plain = cluster.host(1).ask(to(cluster.host(2).gid()));
  const Asked special = cluster.host(1).ask(with(to(cluster.host(2).gid()), {.service_id = 100}));
  EXPECT_TRUE(gives(plain.answer(), cluster.truth(1, 2)));
  EXPECT_EQ(special.answer().path.sl, 3);
}

TEST(Qos, UnhintedQuestionsAreDeclinedOnlyUnderItAndUnlessTheOptionSaysOtherwise) {
  Question question = to("10.0.0.2");
  question.unhinted = true;
  const auto failure = [&](const Layout& layout) {
    return Cluster{2, layout}.host(1).resolve(question).failure;
  };
  EXPECT_EQ(failure({}), Failure::none);
  EXPECT_EQ(failure({.qos = kPolicy}), Failure::declined);
  EXPECT_EQ(failure({.options = {.qos_unhinted = UnhintedPolicy::answer}, .qos = kPolicy}), Failure::none);
}

TEST(Qos, ANewSmMayBringIt) {
  Cluster cluster{2};
  const Question question = with(to("node2"), {.service_id = 100});
  cluster.host(1).resolve(question);
  cluster.subnet().qos = kPolicy;
  cluster.sa().fail_over();
  EXPECT_EQ(cluster.host(1).resolve(question).path.sl, 3);
  EXPECT_TRUE(resolves(cluster, 1, 2));
}

TEST(Qos, SwitchedOnWithNoEventItCountsWithinALease) {
  Cluster cluster{2};
  const Question question = with(to("node2"), {.service_id = 100});
  cluster.host(1).resolve(question);
  cluster.subnet().qos = kPolicy;
  cluster.pass(1min);
  EXPECT_EQ(cluster.host(1).resolve(question).path.sl, 3);
}

TEST(Qos, ALoopbackPathHasThePolicysSl) {
  Cluster cluster{1, {.qos = kPolicy}};
  const Answer answer = cluster.host(1).resolve(with(to("node1"), {.service_id = 100}));
  EXPECT_TRUE(gives(answer, cluster.truth(1, 1, {.service_id = 100})));
  EXPECT_EQ(answer.path.sl, 3);
}

TEST(Failures, NoSuchPathIsRememberedBriefly) {
  Cluster cluster{2, {.daemons = 1}};
  cluster.host(2).unplug();
  for (const Question& question : {to(cluster.host(2).gid()), to(cluster.host(2).lid())}) {
    for (int i = 0; i < 10; ++i) EXPECT_EQ(cluster.host(1).resolve(question).failure, Failure::no_path);
  }
  EXPECT_EQ(cluster.sa().load.total(), 2U);
  cluster.host(2).plug();
  cluster.pass(1min);
  EXPECT_TRUE(cluster.host(1).resolve(to(cluster.host(2).lid())).ok());
  EXPECT_TRUE(cluster.host(1).resolve(to(cluster.host(2).gid())).ok());
}

TEST(Failures, ARefusalKeepsItsStatus) {
  Cluster cluster{2};
  cluster.sa().behaviour.path_status = SaStatus::denied;
  const Answer answer = cluster.host(1).resolve("node2");
  EXPECT_EQ(answer.failure, Failure::sa_refused);
  EXPECT_EQ(answer.sa_status, SaStatus::denied);
  EXPECT_EQ(answer.path.dgid, cluster.host(2).gid());
}

TEST(Failures, AnSaReplyCountsOnlyFromTheSmAndForThePathThatWasAsked) {
  Cluster cluster{3};
  SaHeader header;
  cluster.sa().tap = [&](const Port&, Ask, const SaMessage& request) { header = request.header; };
  cluster.sa().fall_silent();
  const Asked asked = cluster.host(1).ask(to(cluster.host(2).gid()));
  cluster.pass(1ms);
  header.method = response_to(header.method);
  const auto reply = [&](size_t target, Lid sender) {
    std::array<uint8_t, PathRecord::kSize> record{};
    cluster.truth(1, target).value_or(PathRecord{}).store(record);
    cluster.host(1).port().sa_receiver(SaMessage::encode(header, record), sender);
    cluster.pass(1ms);
  };
  reply(2, cluster.host(3).lid());
  EXPECT_FALSE(asked.done());
  reply(3, cluster.sa().lid());
  EXPECT_FALSE(asked.answer().ok());
  EXPECT_EQ(cluster.host(1).count(ResolveDrop::sa_wrong_path), 1U);
}

TEST(Flush, ForgetsOneDestinationOrAll) {
  Cluster cluster{3};
  Host& host = cluster.host(1);
  host.resolve("node2");
  host.resolve("node3");
  EXPECT_EQ(host.resolver().flush(address("node2")).paths, 1U);
  EXPECT_TRUE(host.resolve("node3").path_cached);
  EXPECT_FALSE(host.resolve("node2").path_cached);
  EXPECT_EQ(host.resolver().flush().paths, 2U);
  EXPECT_FALSE(host.resolve("node3").address_cached);
}

TEST(Grh, EveryPathOfAPortThatNeedsOneHasAHopLimit) {
  for (const RouteProtocol protocol : {RouteProtocol::sa, RouteProtocol::acm}) {
    Cluster cluster{3, {.options = {.route_prot = protocol}, .prepare = [](Host& host, size_t) {
                          host.port().info.grh_required = true;
                        }}};
    Host& host = cluster.host(1);
    host.resolver().preload_routes(
        host.port().info.id, {{cluster.host(3).gid().guid, cluster.host(3).lid(), 0, kMtu4096, kRate100}},
        cluster.scheduler().now());
    host.resolve(to(cluster.host(3).gid()));
    host.resolver().flush(address("node2"));
    for (const Question& question :
         {to("node1"), to("node2"), to(cluster.host(2).gid()), to(cluster.host(3).lid())}) {
      EXPECT_EQ(host.resolve(question).path.hop_limit, 1) << question.destination.to_string();
    }
  }
}

TEST(Ambiguity, LibrdmacmIsDeclinedWhereOnlyTheKernelKnowsThePartition) {
  constexpr PKey kTenant{0x8002};
  const Address shared = address("10.1.0.1");
  Cluster cluster{2};
  Host& host = cluster.host(1);
  Question by_gids{.destination = Address{cluster.host(2).gid()},
                   .source = Address{host.gid()},
                   .asker = Asker::librdmacm};
  EXPECT_TRUE(host.resolve(by_gids).ok());

  for (Host& each : cluster.hosts()) each.set_pkeys({kDefaultPKey, kTenant});
  host.add_ip(shared);
  host.add_ip(shared, 0, kTenant);
  cluster.settle();
  EXPECT_EQ(host.resolve(by_gids).failure, Failure::declined);
  by_gids.pkey = kTenant;
  EXPECT_TRUE(gives(host.resolve(by_gids), cluster.truth(1, 2, {}, kTenant)));

  for (const Address& source : {shared, Address{}}) {
    const Asked asked =
        host.ask({.destination = address("10.1.0.2"), .source = source, .asker = Asker::librdmacm});
    EXPECT_TRUE(asked.done());
    EXPECT_EQ(asked.answer().failure, Failure::declined);
  }
  EXPECT_TRUE(
      host.resolve({.destination = Cluster::ip(2), .source = Cluster::ip(1), .asker = Asker::librdmacm})
          .ok());
}

TEST(Abandoned, QuestionsLeaveTheQueueAndTheQuota) {
  Cluster cluster{3, {.sa = {.reply_delay = 20ms}, .qos = kPolicy, .daemons = 1}};
  Host& host = cluster.host(1);
  std::vector<Asked> killed_job;
  for (uint64_t id = 1000; id < 1600; ++id)
    killed_job.push_back(host.ask(with(to(cluster.host(2).gid()), {.service_id = id})));
  cluster.pass(100ms);
  const uint64_t sent = cluster.sa().load.total();
  killed_job.clear();
  EXPECT_LT(host.ask(with(to(cluster.host(3).gid()), {.service_id = 7})).took(), 50ms);
  cluster.settle();
  EXPECT_LE(cluster.sa().load.total(), sent + 1 + SaWindow::kLargest);
  EXPECT_EQ(host.resolver().open_questions(), 0U);
  EXPECT_EQ(host.resolver().endpoints().at(0).pending, 0U);
}

}  // namespace
}  // namespace acmd::sim
