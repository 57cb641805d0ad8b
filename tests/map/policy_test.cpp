#include "map/publisher/policy.h"

#include <gtest/gtest.h>

#include "map/publisher/policy_watch.h"

namespace acmd::publisher {
namespace {

std::string match_rule(std::string_view lines) {
  return fmt::format("qos-match-rules\nqos-match-rule\n{}\nend-qos-match-rule\nend-qos-match-rules\n", lines);
}

TEST(Policy, ReadsNumbersAsOpenSmDoes) {
  const std::string text = "\xEF\xBB\xBF# A comment\r\n" +
                           match_rule(" service-id : 0x20-16, 010 # Octal.\r\n\tqos-class:0\r\nuse: a: b");
  EXPECT_EQ(parse_policy(text).value().rules, (std::vector<Rule>{{{{16, 32}, {8, 8}}, {{0, 0}}}}));
}

TEST(Policy, KnowsTheServiceIdsOfEachProtocol) {
  const auto rules = parse_policy(
      "qos-ulps\ndefault : 0\nSDP : 1\nsdp, port-num 5-6 : 1\nrds : 2\niser : 3\niser, port-num 900 : 3\n"
      "any, service-id 0x6234 : 4\nany, pkey 0x0ABC : 5\nipoib : 0\nsrp, target-port-guid 0x1234 : "
      "6\nend-qos-ulps");
  EXPECT_EQ(rules.value().rules, (std::vector<Rule>{{{{0x10000, 0x1FFFF}}},
                                                    {{{0x10005, 0x10006}}},
                                                    {{{0x10648CA, 0x10648CA}}},
                                                    {{{0x1060CBC, 0x1060CBC}}},
                                                    {{{0x1060384, 0x1060384}}},
                                                    {{{0x6234, 0x6234}}}}));
}

TEST(Policy, AListGoesOnInTheNextLinesAndAKeyNeedsNoLineOfItsOwn) {
  const Policy policy =
      parse_policy(
          "port-groups port-group name: a\n use: no port-guid: 9 counts here\n port-guid: 0x10, # One.\n\n "
          "0x20 -\n 0x21\n"
          " port-name: \"node1 mlx5_0/P2\", node 2/p1\n end-port-group\n"
          "port-group\nname: b\npkey: 0x8005-0x8007 node-type: CA, self\npartition: Storage\nend-port-group "
          "end-port-groups\n"
          "qos-setup vlarb-tables vlarb-scope\ngroup: a\nvlarb-high: 0:255,\n1:127\nend-vlarb-scope "
          "end-vlarb-tables end-qos-setup\n"
          "qos-ulps\nany, source-target-port-guid 0x30,\n0x31 :\n2 default : 0\nend-qos-ulps\n" +
          match_rule("service-id: 1,\n2 qos-class: 3"))
          .value();
  EXPECT_EQ(policy.rules, (std::vector<Rule>{{{{1, 1}, {2, 2}}, {{3, 3}}}}));
  EXPECT_EQ(policy.groups, (std::vector<PortGroup>{
                               {.guids = {{16, 16}, {32, 33}}, .names = {{"node1 mlx5_0", 2}, {"node2", 1}}},
                               {.pkeys = {{5, 7}}, .names_partitions = true},
                               {.guids = {{48, 48}, {49, 49}}}}));
}

TEST(Policy, NoneAtAllGivesOneProfile) {
  const ProfilePlan plan = plan_profiles(parse_policy("").value().rules).value();
  EXPECT_EQ(plan.profiles.qos, map::Qos::profiled);
  EXPECT_EQ(plan.samples.size(), 1U);
}

TEST(Policy, RefusesWhatItDoesNotUnderstand) {
  for (const std::string& text :
       {match_rule("dscp: 4"), match_rule("service-id: 1,"), match_rule("service-id: 1 2"),
        match_rule("service-id:"), match_rule("source: a\ndscp: 5"), match_rule("use: it\ndscp: 5"),
        std::string{"qos-ulps\nnvme : 1\nend-qos-ulps"},
        std::string{"qos-ulps\nrds, port-num 70000 : 1\nend-qos-ulps"}, std::string{"qos-match-rules\n"},
        std::string{"sl: 1"}}) {
    EXPECT_FALSE(parse_policy(text)) << text;
  }
}

TEST(Policy, QuestionsThatMeetTheSameRulesShareAProfile) {
  const std::vector<Rule> rules{{{{10, 19}, {40, UINT64_MAX}}, {}}, {{{15, 24}}, {{3, 3}}}};
  EXPECT_EQ(plan_profiles(rules)->samples, (std::vector<QosFields>{{}, {10, {}}, {15, 3}, {20, 3}}));
  std::vector<Rule> many;
  for (uint64_t id = 0; id < map::kMaxProfiles; ++id) many.push_back({{{id, id}}});
  EXPECT_FALSE(plan_profiles(many));
}

TEST(Policy, TheOldRangesStayUntilTheSmHasLoadedTheNew) {
  const Scheduler scheduler{1};
  Log log{scheduler, [](Severity, std::string_view) {}};
  PolicyWatch watch{log};
  EXPECT_FALSE(watch.update(match_rule("service-id: 5")));
  EXPECT_TRUE(watch.update(match_rule("service-id: 7")));
  EXPECT_EQ(watch.plan().samples, (std::vector<QosFields>{{}, {5, {}}, {7, {}}}));
  watch.loaded();
  EXPECT_EQ(watch.plan().samples, (std::vector<QosFields>{{}, {7, {}}}));
  watch.update(fail("it has gone"));
  watch.update(match_rule("service-id: 9"));
  EXPECT_EQ(watch.plan().profiles.qos, map::Qos::unknown);
}

}  // namespace
}  // namespace acmd::publisher
