// The quick way to a hit, on hosts of each shape.
#include "tests/sim/judged/hits.h"

#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

constexpr PKey kOtherPartition{0x8002};

std::vector<Question> every_kind_of_question(Cluster& cluster, size_t ports) {
  Host& host = cluster.host(1);
  std::vector<Address> sources{{},
                               address("node1"),
                               address("NODE1"),
                               address("10.0.0.1"),
                               address("10.1.0.1"),
                               address("stranger"),
                               Address{host.lid()},
                               Address{cluster.host(2).gid()}};
  for (size_t i = 0; i < ports; ++i) sources.emplace_back(host.port(i).info.gid);
  const std::vector<Address> destinations{address("node2"),
                                          address("10.0.0.2"),
                                          address("10.1.0.2"),
                                          address("node1"),
                                          Address{cluster.host(2).gid()},
                                          Address{cluster.host(2).lid()},
                                          Address{host.gid()}};
  const std::vector<PathConstraints> wishes{
      {}, {.service_id = 7, .tclass = 0}, {.tclass = 8}, {.mtu = wish<Mtu>("1024")}, {.reversible = false}};

  std::vector<Question> questions;
  for (const Address& source : sources) {
    for (const Address& destination : destinations) {
      for (const PKey pkey : {PKey{}, kDefaultPKey, kDefaultPKey.limited(), kOtherPartition}) {
        for (const PathConstraints& constraints : wishes) {
          for (const Asker asker : {Asker::tool, Asker::librdmacm, Asker::kernel}) {
            questions.push_back({.destination = destination,
                                 .source = source,
                                 .pkey = pkey,
                                 .constraints = constraints,
                                 .unhinted = asker == Asker::librdmacm,
                                 .asker = asker});
          }
        }
      }
    }
  }
  return questions;
}

// Returns how many were quick.
size_t compare_all(Layout layout, size_t ports = 1) {
  layout.options.audit_interval.reset();
  // The questions that fail take time, and a path that is due for renewal is no quick hit.
  layout.options.route_refresh = 24h;
  Cluster cluster{2, layout};
  size_t quick = 0;
  for (const Question& question : every_kind_of_question(cluster, ports)) {
    cluster.host(1).resolve(question);
    const QuickHit hit = compare_hit(cluster.host(1).resolver(), question);
    EXPECT_NE(hit, QuickHit::different)
        << question.source.to_string() << " to " << question.destination.to_string() << ", P_Key "
        << question.pkey.to_string() << ", " << question.constraints.to_string();
    if (hit == QuickHit::same) ++quick;
  }
  return quick;
}

TEST(QuickHits, AgreeOnAPlainHost) { EXPECT_GT(compare_all({}), 100U); }

TEST(QuickHits, AgreeUnderQos) { EXPECT_GT(compare_all({.qos = std::vector<QosRule>{}}), 50U); }

TEST(QuickHits, AgreeWithSeveralRailsAndPartitions) {
  const auto prepare = [](Host& host, size_t number) {
    host.set_pkeys({kDefaultPKey, kOtherPartition});
    host.add_ip(address(fmt::format("10.1.0.{}", number)), 0, kOtherPartition);
    host.add_port(adapter("mlx5_1"));
    host.plug(1);
  };
  EXPECT_GT(compare_all({.prepare = prepare}, 2), 200U);
}

TEST(QuickHits, NoneLacksAGrhThatThePortNeeds) {
  compare_all({.prepare = [](Host& host, size_t) { host.port().info.grh_required = true; }});
}

TEST(QuickHits, ThereAreNoneWhileOnlyObserving) {
  EXPECT_EQ(compare_all({.options = {.observe_only = true}}), 0U);
}

TEST(QuickHits, CountAsFullAnswersDoAndAllocateNothing) {
  Cluster cluster{2};
  Resolver& resolver = cluster.host(1).resolver();
  const Question question = to("node2");
  cluster.host(1).resolve(question);
  const auto counts = [&] {
    std::vector<uint64_t> all;
    const auto add = [&](std::string_view, uint64_t count) { all.push_back(count); };
    resolver.stats().counters.for_each(add);
    resolver.stats().outcomes.for_each(add);
    resolver.endpoints().front().counters.for_each(add);
    resolver.client_stats().outcomes(Asker::tool).for_each(add);
    all.push_back(resolver.client_stats().clients().begin()->second.requests);
    return all;
  };
  const std::vector<uint64_t> first = counts();
  ASSERT_TRUE(resolver.answer_now(question));
  const std::vector<uint64_t> second = counts();

  const size_t before = allocations();
  Hit hit{};
  ASSERT_TRUE(resolver.hit(question, hit));
  EXPECT_EQ(allocations(), before);
  const std::vector<uint64_t> third = counts();
  for (size_t i = 0; i < first.size(); ++i) EXPECT_EQ(third[i] - second[i], second[i] - first[i]) << i;
}

}  // namespace
}  // namespace acmd::sim
