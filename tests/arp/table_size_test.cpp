#include "arp/table_size.h"

#include "tests/arp/support.h"

namespace acmd::arp {
namespace {

constexpr TableLimits kKernelsDefault{512, 1024};

uint32_t room(const std::vector<InterfaceAddress>& addresses, Address::Type family = Address::Type::ipv4) {
  return possible_neighbours(addresses, family);
}

TEST(TableSize, EachSubnetOfEachInterfaceCountsOnce) {
  EXPECT_EQ(room({own("10.0.0.1", 20), own("10.0.15.7", 20), own("10.0.3.1", 24), own("10.9.0.1", 32)}),
            4095);
  EXPECT_EQ(room({own("10.0.0.1", 20), own("10.0.16.1", 20)}), 2 * 4095);
  EXPECT_EQ(room({own("10.0.0.1", 20, 1), own("10.0.0.2", 20, 2)}), 2 * 4095);
}

TEST(TableSize, ASubnetHasNoMorePeersThanAFabricHasLids) {
  const std::vector addresses{own("10.0.0.1", 0), own("fd00::1", 64), own("fe80::1", 64)};
  EXPECT_EQ(room(addresses), 49151);
  EXPECT_EQ(room(addresses, Address::Type::ipv6), 49151);
  EXPECT_EQ(room({own("fe80::1", 64)}, Address::Type::ipv6), 0);
}

TEST(TableSize, LimitsAreNeverLowered) {
  EXPECT_EQ(limits_for(511, kKernelsDefault), kKernelsDefault);
  EXPECT_EQ(limits_for(4095, kKernelsDefault), (TableLimits{4095, 8190}));
  EXPECT_EQ(limits_for(4095, {512, 100'000}), (TableLimits{4095, 100'000}));
  EXPECT_EQ(limits_for(4095, {9000, 1024}).soft, 9000);
}

TEST(TableSize, OnlyATableThatCanFillIsNamed) {
  EXPECT_FALSE(small_table_finding(Address::Type::ipv4, 1023, kKernelsDefault));
  const Finding finding = small_table_finding(Address::Type::ipv6, 2047, kKernelsDefault).value();
  EXPECT_NE(finding.cure.find("net.ipv6.neigh.default.gc_thresh2=2047 and gc_thresh3=4094"),
            std::string::npos);
}

}  // namespace
}  // namespace acmd::arp
