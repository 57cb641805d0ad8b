#include <absl/hash/hash.h>
#include <gtest/gtest.h>

#include "ib/address.h"
#include "ib/port.h"
#include "ib/units.h"

namespace acmd {
namespace {

Rate gbps(const char* text) { return Rate::parse(text).value(); }

TEST(Address, NamesAreEqualInAnyCaseAndKeepTheirSpelling) {
  const Address mixed = Address::parse("Node-1").value_or(Address{});
  const Address other = Address::parse("nODE-1").value_or(Address{});
  EXPECT_EQ(mixed, other);
  EXPECT_EQ(absl::HashOf(mixed), absl::HashOf(other));
  EXPECT_EQ(mixed.to_string(), "Node-1");
}

TEST(Address, OnlyAsciiLettersHaveACase) {
  const auto lower = [](int byte) { return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte; };
  for (const size_t place : {0, 7, 8, 62}) {
    const auto name = [place](int byte) {
      return Address::from_name(std::string(63, '\xFF').replace(place, 1, 1, static_cast<char>(byte)))
          .value();
    };
    for (int one = 1; one < 256; ++one) {
      for (int other = one; other < 256; ++other) {
        ASSERT_EQ(name(one) == name(other), lower(one) == lower(other)) << one << ' ' << other;
      }
      ASSERT_EQ(absl::HashOf(name(one)), absl::HashOf(name(lower(one))));
    }
  }
}

TEST(Address, OnlyNamesFoldTheirCase) {
  EXPECT_NE(Address::parse("10.0.0.65"), Address::parse("10.0.0.97"));
  EXPECT_NE(Address::parse("fe80::1"), Address(Gid{0xFE80'0000'0000'0000, Guid{1}}));
}

TEST(Address, RefusesWhatNoFieldHolds) {
  EXPECT_TRUE(Address::from_name(std::string(63, 'a')));
  EXPECT_FALSE(Address::from_name(std::string(64, 'a')));
  EXPECT_FALSE(Address::from_name(""));
  EXPECT_FALSE(Address::parse(std::string_view{"10.0.0.1\0x", 10}));
  const std::array<uint8_t, 15> field{1};
  EXPECT_FALSE(Address::load(Address::Type::ipv6, field));
  EXPECT_FALSE(Address::load(Address::Type{9}, field));
}

TEST(Address, IgnoresWhatFollowsItInAField) {
  const std::array<uint8_t, 6> field{'a', 'b', 0, 1, 'x', 'y'};
  EXPECT_EQ(Address::load(Address::Type::name, field), Address::parse("ab"));
  EXPECT_EQ(Address::load(Address::Type::ipv4, field), Address::parse("97.98.0.1"));
}

TEST(Ids, ReadWhatTheyWrite) {
  const Gid gid{0xFE80'0000'0000'0000, Guid{0x0002'C903'0000'0001}};
  EXPECT_EQ(gid.to_string(), "fe80::2:c903:0:1");
  EXPECT_EQ(Gid::parse(gid.to_string()), gid);
  EXPECT_EQ(Guid::parse(gid.guid.to_string()), gid.guid);
  EXPECT_EQ(PKey::parse("8001"), PKey{0x8001});
  EXPECT_EQ(Lid::parse("0x10"), Lid{16});
  EXPECT_FALSE(Gid::parse("10.0.0.1"));
  EXPECT_FALSE(Lid::parse("65536"));
}

TEST(PortInfo, HasAllLidsOfItsLmc) {
  const PortInfo port{.lid = {8}, .lmc = 2};
  EXPECT_TRUE(port.has_lid({11}));
  EXPECT_FALSE(port.has_lid({7}));
  EXPECT_FALSE(port.has_lid({12}));
}

TEST(PortInfo, FindsAPartitionByEitherMembershipAndPrefersTheFullOne) {
  const PortInfo port{.pkeys = {{0x7FFF}, {0}, {0x0001}, {0x8001}}};
  EXPECT_EQ(port.pkey_index({0xFFFF}), 0);
  EXPECT_EQ(port.pkey_index({0x0001}), 3);
  EXPECT_FALSE(port.pkey_index({0x8002}));
  EXPECT_FALSE(port.pkey_index({0x8000}));
}

TEST(Rate, OfALinkIsWidthTimesSpeed) {
  EXPECT_EQ(Rate::of_link(1, 1), gbps("2.5"));
  EXPECT_EQ(Rate::of_link(8, 1), gbps("30"));
  EXPECT_EQ(Rate::of_link(2, 8), gbps("40"));
  EXPECT_EQ(Rate::of_link(2, 16), gbps("56"));
  EXPECT_EQ(Rate::of_link(4, 32), gbps("200"));
  EXPECT_EQ(Rate::of_link(16, 64), gbps("100"));
  EXPECT_EQ(Rate::of_link(2, 128), gbps("400"));
  EXPECT_EQ(Rate::of_link(2, 256), gbps("800"));
  EXPECT_FALSE(Rate::of_link(3, 1).known());
}

TEST(Rate, InterPacketDelayRoundsUp) {
  EXPECT_EQ(inter_packet_delay(gbps("10"), gbps("2.5")), 3U);
  EXPECT_EQ(inter_packet_delay(gbps("30"), gbps("2.5")), 11U);
  EXPECT_EQ(inter_packet_delay(gbps("30"), gbps("10")), 2U);
  EXPECT_EQ(inter_packet_delay(gbps("56"), gbps("40")), 1U);
  EXPECT_EQ(inter_packet_delay(gbps("40"), gbps("40")), 0U);
  EXPECT_EQ(inter_packet_delay(gbps("10"), gbps("40")), 0U);
  EXPECT_FALSE(inter_packet_delay(gbps("10"), Rate{60}));
}

TEST(Units, AreReadAsPeopleWriteThem) {
  for (const char* text : {"100", "100G", "100 Gb/s", "100gbps", "100.0"}) EXPECT_EQ(gbps(text).code, 16);
  EXPECT_EQ(Mtu::parse("4K").value().bytes(), 4096U);
  EXPECT_NE(Rate::parse("99").error().find("2.5, 5, 10"), std::string::npos);
  EXPECT_FALSE(Mtu::parse("1500"));
  EXPECT_FALSE(Lifetime::parse("64"));
  EXPECT_FALSE(Selected<Rate>::parse("=>40"));
  EXPECT_FALSE(Selected<Rate>::parse(">"));
}

TEST(Selected, ComparesSpeedsAndNotCodes) {
  const auto above_10 = Selected<Rate>::parse(">10").value();
  EXPECT_FALSE(above_10.accepts(gbps("5")));
  EXPECT_TRUE(above_10.accepts(gbps("14")));
  EXPECT_FALSE(above_10.accepts(Rate{60}));
  EXPECT_EQ(Selected<Rate>::parse("<40").value().highest_within(gbps("100")), gbps("30"));
  EXPECT_EQ(above_10.highest_within(gbps("10")), std::nullopt);
}

TEST(Selected, OrEqualAcceptsExactlyWhatItSays) {
  for (uint8_t code = 2; code <= 24; ++code) {
    const Rate bound{code};
    const auto at_least = Selected<Rate>::parse(">=" + bound.to_string()).value();
    const auto at_most = Selected<Rate>::parse("<=" + bound.to_string()).value();
    for (Rate actual{2}; actual.known(); ++actual.code) {
      EXPECT_EQ(at_least.accepts(actual), actual.mbps() >= bound.mbps());
      EXPECT_EQ(at_most.accepts(actual), actual.mbps() <= bound.mbps());
    }
  }
}

TEST(Selected, PassesAnyByteThrough) {
  for (int byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(Selected<Rate>::from_byte(static_cast<uint8_t>(byte)).byte(), byte);
  }
}

}  // namespace
}  // namespace acmd
