// Each test has a network namespace of its own, in which links named ib* pass for IPoIB.
#include "fabric/host_ip_stack.h"

#include <fcntl.h>
#include <linux/if_arp.h>
#include <netlink/route/link.h>
#include <netlink/route/neighbour.h>
#include <sched.h>

#include <set>
#include <sstream>

#include "base/fd.h"
#include "fabric/host_name_watch.h"
#include "fabric/owned.h"
#include "tests/fabric/loop_test.h"

namespace {

bool passes_for_ipoib(rtnl_link* link) {
  return std::string_view{rtnl_link_get_name(link)}.starts_with("ib");
}

// Good until the next call.
nl_addr* long_address(const std::array<uint8_t, 20>& bytes) {
  static acmd::Owned<nl_addr, nl_addr_put> address;
  address.reset(nl_addr_build(AF_LLC, bytes.data(), bytes.size()));
  return address.get();
}

// The GID ends in the last byte of the MAC address.
nl_addr* lengthen(nl_addr* mac) {
  if (mac == nullptr) return nullptr;
  std::array<uint8_t, 20> bytes{0x80, 0, 0, 0x48, 0xFE, 0x80};
  bytes.back() = static_cast<uint8_t*>(nl_addr_get_binary_addr(mac))[5];
  return long_address(bytes);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for wrapped functions.
extern "C" {
nl_addr* __real_rtnl_link_get_addr(rtnl_link* link);
nl_addr* __real_rtnl_neigh_get_lladdr(rtnl_neigh* entry);
unsigned __wrap_rtnl_link_get_arptype(rtnl_link* link) {
  return passes_for_ipoib(link) ? ARPHRD_INFINIBAND : ARPHRD_ETHER;
}
nl_addr* __wrap_rtnl_link_get_addr(rtnl_link* link) { return lengthen(__real_rtnl_link_get_addr(link)); }
nl_addr* __wrap_rtnl_link_get_broadcast(rtnl_link*) {
  return long_address({0, 0xFF, 0xFF, 0xFF, 0xFF, 0x12, 0x40, 0x1B, 0x80, 0x05});
}
nl_addr* __wrap_rtnl_neigh_get_lladdr(rtnl_neigh* entry) {
  return lengthen(__real_rtnl_neigh_get_lladdr(entry));
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace acmd {
namespace {

std::optional<Address> source_for(IpStack& stack, const Address& destination) {
  const Address* const source = stack.source_for(destination);
  return source == nullptr ? std::nullopt : std::optional{*source};
}

using Texts = std::set<std::string>;

Address ip(std::string_view text) { return Address::parse_ip(text).value(); }
Gid gid_ending_in(uint8_t last) { return {0xFE80000000000000, {last}}; }

bool write_setting(const char* path, const std::string& text) {
  return write(Fd{open(path, O_WRONLY)}.get(), text.data(), text.size()) > 0;
}

bool enter_new_network() {
  if (unshare(CLONE_NEWNET) == 0) return true;
  const std::string users = fmt::format("0 {} 1", getuid());
  return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_setting("/proc/self/uid_map", users);
}

class IpStackTest : public LoopTest {
 protected:
  // The far end of ib0 stands for the other hosts on its link.
  void SetUp() override {
    if (!enter_new_network()) GTEST_SKIP() << "cannot make a network namespace";
    log.set_level(1);
    const Fd here{open("/proc/self/ns/net", O_RDONLY)};
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    far_network = Fd{open("/proc/self/ns/net", O_RDONLY)};
    ASSERT_EQ(setns(here.get(), CLONE_NEWNET), 0);
    shell(fmt::format(
        "ip link add ib0 address 2:0:0:0:0:1 type veth peer far address 2:0:0:0:0:2 netns /proc/self/fd/{}",
        far_network.get()));
    far_away(
        "ip link set far addrgenmode none up; ip address add 10.0.0.2/24 dev far; ip address add fd00::2/64 "
        "dev far nodad");
    shell("ip link set lo up; ip link set ib0 addrgenmode none up; ip address add 10.0.0.1/24 dev ib0");
    ASSERT_TRUE(stack.start([this](std::vector<InterfaceAddress> all) { addresses = std::move(all); }));
    ib0 = addresses.at(0).interface_index;
  }

  void far_away(const std::string& command) const {
    shell(fmt::format("nsenter --net=/proc/self/fd/{} sh -ec '{}'", far_network.get(), command));
  }

  [[nodiscard]] bool comes_to_list(const Texts& expected) {
    return eventually([&] {
      Texts listed;
      for (const auto& entry : addresses) listed.insert(entry.interface + " " + entry.address.to_string());
      return listed == expected;
    });
  }

  Neighbour entry(std::string_view address) { return stack.neighbour(ip(address), ib0); }

  // The change of the entry that a solicitation ends in.
  Neighbour solicit(std::string_view address, IpStack::Solicit whom) {
    std::optional<Neighbour> outcome;
    const Ticket following = stack.follow_neighbours([&](const Neighbour* changed) {
      const bool fresh = changed->valid() && loop.scheduler().now() - changed->confirmed < 30s;
      if (changed->address == ip(address) && (fresh || changed->state == Neighbour::State::failed))
        outcome = *changed;
    });
    EXPECT_TRUE(stack.solicit(ip(address), ib0, whom));
    EXPECT_TRUE(eventually([&] { return outcome.has_value(); }));
    return outcome.value_or(Neighbour{});
  }

  static unsigned long groups() {
    unsigned long all = 0;
    std::istringstream masks{shell("awk '$2 == 0 { print $4 }' /proc/self/net/netlink")};
    for (unsigned long mask = 0; masks >> std::hex >> mask;) all |= mask;
    return all;
  }

  // The kernel then gives up on a neighbour after 150 ms.
  static void hurry_solicitations() {
    ASSERT_TRUE(write_setting("/proc/sys/net/ipv4/neigh/ib0/retrans_time_ms", "50"));
  }

  Fd far_network;
  HostIpStack stack{loop, log};
  std::vector<InterfaceAddress> addresses;
  int ib0 = 0;
};

TEST_F(IpStackTest, ListsAnAddressWithItsGidAndPKey) {
  const std::vector<InterfaceAddress> expected{{ip("10.0.0.1"), "ib0", ib0, gid_ending_in(1), {0x8005}, 24}};
  EXPECT_EQ(addresses, expected);
  EXPECT_EQ(list_interface_addresses(), expected);
}

TEST_F(IpStackTest, FollowsAddressesAndInterfaces) {
  shell(
      "ip link add ib1 type veth peer eth0; ip link set ib1 addrgenmode none up; ip link set eth0 up;"
      "ip address add 192.168.0.1/24 dev eth0; ip address add fd01::1/64 dev ib1 nodad");
  EXPECT_TRUE(comes_to_list({"ib0 10.0.0.1", "ib1 fd01::1"}));
  shell("ip address del 10.0.0.1/24 dev ib0; ip address add 10.0.0.1/24 dev ib1");
  EXPECT_TRUE(comes_to_list({"ib1 10.0.0.1", "ib1 fd01::1"}));
  shell("ip link set ib1 address 2:0:0:0:0:9");
  EXPECT_TRUE(eventually([&] { return addresses.at(0).gid == gid_ending_in(9); }));
  shell("ip link set ib1 down");
  EXPECT_TRUE(comes_to_list({}));
}

TEST_F(IpStackTest, AnAddressIsOursOnlyOnceNobodyElseClaimsIt) {
  ASSERT_TRUE(write_setting("/proc/sys/net/ipv6/conf/ib0/router_solicitation_delay", "0"));
  ASSERT_TRUE(write_setting("/proc/sys/net/ipv6/neigh/ib0/retrans_time_ms", "50"));
  ASSERT_TRUE(write_setting("/proc/sys/net/ipv6/conf/ib0/dad_transmits", "100000"));
  shell("ip address add fd00::1/64 dev ib0; ip address add 10.0.0.3/24 dev ib0");
  EXPECT_TRUE(comes_to_list({"ib0 10.0.0.1", "ib0 10.0.0.3"}));

  ASSERT_TRUE(write_setting("/proc/sys/net/ipv6/conf/ib0/dad_transmits", "1"));
  shell("ip address add fd00::4/64 dev ib0; ip address del fd00::1/64 dev ib0");
  EXPECT_TRUE(comes_to_list({"ib0 10.0.0.1", "ib0 10.0.0.3", "ib0 fd00::4"}));
}

TEST_F(IpStackTest, CatchesUpAfterAnOverflow) {
  shell(
      "for i in $(seq 0 1999); do echo address add 10.9.$((i / 250)).$((i % 250))/32 dev lo; done | ip "
      "-batch -;"
      "ip address add 10.0.0.3/24 dev ib0");
  EXPECT_TRUE(comes_to_list({"ib0 10.0.0.1", "ib0 10.0.0.3"}));
  EXPECT_TRUE(has_logged("missed changes"));
}

TEST_F(IpStackTest, TakesSourcesFromTheRoutingTableAsItChanges) {
  shell("ip address add fd00::1/64 dev ib0 nodad; ip address add 10.0.0.3/24 dev ib0");
  ASSERT_TRUE(comes_to_list({"ib0 10.0.0.1", "ib0 10.0.0.3", "ib0 fd00::1"}));
  EXPECT_EQ(source_for(stack, ip("10.0.0.2")), ip("10.0.0.1"));
  EXPECT_EQ(source_for(stack, ip("fd00::2")), ip("fd00::1"));
  EXPECT_EQ(source_for(stack, ip("10.7.0.1")), std::nullopt);
  EXPECT_EQ(source_for(stack, Address::from_name("node1").value()), std::nullopt);

  shell("ip route add 10.7.0.0/16 via 10.0.0.2 src 10.0.0.3");
  EXPECT_EQ(source_for(stack, ip("10.7.0.1")), std::nullopt) << "until the loop runs, the cache answers";
  EXPECT_TRUE(eventually([&] { return source_for(stack, ip("10.7.0.1")) == ip("10.0.0.3"); }));
  shell("ip rule add to 10.7.0.1 prohibit");
  EXPECT_TRUE(eventually([&] { return !source_for(stack, ip("10.7.0.1")); }));
}

TEST_F(IpStackTest, CatchesUpWithoutTheLoop) {
  stack.catch_up();
  shell("ip address add 10.0.0.3/24 dev ib0");
  EXPECT_TRUE(stack.behind());
  stack.catch_up();
  EXPECT_EQ(addresses.size(), 2U);
  EXPECT_TRUE(eventually([&] { return !stack.behind(); }));
}

TEST_F(IpStackTest, ListensToRoutesAndNeighboursOnlyWhileTheyMatter) {
  const unsigned long idle = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
  EXPECT_EQ(groups(), idle);
  EXPECT_TRUE(source_for(stack, ip("10.0.0.2")));
  Ticket following = stack.follow_neighbours([](const Neighbour*) {});
  EXPECT_NE(groups() & RTMGRP_NEIGH, 0U);
  following.reset();
  shell("ip route add 10.7.0.0/16 dev ib0; ip neighbour add 10.0.0.8 dev ib0 lladdr 2:0:0:0:0:8");
  EXPECT_TRUE(eventually([&] { return groups() == idle && loop.scheduler().running_timers() == 0; }));
}

TEST_F(IpStackTest, HearsOfNeighboursOnIpoibAlone) {
  shell(
      "ip link add ib1 type veth peer eth0; ip link set ib1 addrgenmode none up; ip link set eth0 "
      "addrgenmode none up");
  stack.catch_up();
  Texts heard;
  const Ticket following =
      stack.follow_neighbours([&](const Neighbour* changed) { heard.insert(changed->address.to_string()); });
  shell(
      "ip neighbour add 10.1.0.7 dev eth0 lladdr 2:0:0:0:0:7; ip neighbour add 10.2.0.8 dev ib1 lladdr "
      "2:0:0:0:0:8");
  EXPECT_TRUE(eventually([&] { return !heard.empty(); }));
  EXPECT_EQ(heard, Texts{"10.2.0.8"});
}

TEST_F(IpStackTest, SaysWhenChangesOfNeighboursWereMissed) {
  bool missed = false;
  const Ticket following =
      stack.follow_neighbours([&](const Neighbour* changed) { missed |= changed == nullptr; });
  shell(
      "for i in $(seq 0 1999); do echo neighbour replace 10.0.0.8 dev ib0 lladdr 2:0:0:0:0:$((i % 2 + 1)); "
      "done | ip -batch -");
  EXPECT_TRUE(eventually([&] { return missed; }));
}

TEST_F(IpStackTest, SolicitsANeighbour) {
  // The kernel solicits from the link-local address.
  far_away("ip address add fe80::2/64 dev far nodad");
  shell("ip address add fe80::1/64 dev ib0 nodad; ip address add fd00::1/64 dev ib0 nodad");
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    EXPECT_FALSE(entry(address).valid());
    EXPECT_FALSE(stack.solicit(ip(address), ib0, IpStack::Solicit::owner));
    EXPECT_EQ(solicit(address, IpStack::Solicit::everyone).gid, gid_ending_in(2));
    EXPECT_EQ(entry(address).gid, gid_ending_in(2));
    EXPECT_EQ(solicit(address, IpStack::Solicit::owner).gid, gid_ending_in(2));
  }
  hurry_solicitations();
  EXPECT_EQ(solicit("10.0.0.99", IpStack::Solicit::everyone).state, Neighbour::State::failed);
}

TEST_F(IpStackTest, AskingEveryoneReplacesAWrongEntryButNoFixedOne) {
  // The kernel by itself would keep asking the old owner for longer than the test waits.
  ASSERT_TRUE(write_setting("/proc/sys/net/ipv4/neigh/ib0/ucast_solicit", "1000"));
  shell(
      "ip neighbour add 10.0.0.2 dev ib0 lladdr 2:0:0:0:0:7 nud stale;"
      "ip neighbour add 10.0.0.8 dev ib0 lladdr 2:0:0:0:0:8 nud permanent");
  EXPECT_EQ(entry("10.0.0.2").gid, gid_ending_in(7));
  EXPECT_LT(loop.scheduler().now() - entry("10.0.0.2").confirmed, 50s) << "it dates from when it was heard";
  EXPECT_TRUE(stack.solicit(ip("10.0.0.2"), ib0, IpStack::Solicit::owner));
  EXPECT_EQ(solicit("10.0.0.2", IpStack::Solicit::everyone).gid, gid_ending_in(2));
  EXPECT_FALSE(stack.solicit(ip("10.0.0.8"), ib0, IpStack::Solicit::everyone));
  EXPECT_EQ(entry("10.0.0.8").state, Neighbour::State::fixed);
}

// Large clusters raise base_reachable_time, to have less ARP.
TEST_F(IpStackTest, AnEntryIsNoYoungerForHavingTurnedStale) {
  for (const auto& [family, address] : {std::pair{"ipv4", "10.0.0.2"}, {"ipv6", "fd00::2"}}) {
    const std::string setting = fmt::format("/proc/sys/net/{}/neigh/ib0/base_reachable_time_ms", family);
    const auto age = [&, of = address] { return loop.scheduler().now() - entry(of).confirmed; };
    // This leaves it as if it had been confirmed 1,000 s ago, and had turned stale just now.
    ASSERT_TRUE(write_setting(setting.c_str(), "500000"));
    shell(fmt::format("ip neighbour add {} dev ib0 lladdr 2:0:0:0:0:7 nud stale", address));
    ASSERT_TRUE(write_setting(setting.c_str(), "1000000"));
    EXPECT_GT(age(), 999s) << address;

    shell(fmt::format("ip neighbour change {} dev ib0 lladdr 2:0:0:0:0:8 nud stale", address));
    EXPECT_LT(age(), 500s) << address << " has just been overheard";
  }
}

TEST_F(IpStackTest, TellsHowAnAddressIsReachedFromASource) {
  shell(
      "ip address add fd00::1/64 dev ib0 nodad; ip route add 10.7.0.0/16 via 10.0.0.2;"
      "ip route add fd07::/64 via fd00::2; ip route add 10.6.0.0/16 nexthop via 10.0.0.2 nexthop via "
      "10.0.0.3;"
      "ip address add 10.5.0.1/24 dev ib0 noprefixroute; ip route add 10.5.0.0/24 dev ib0 table 100;"
      "ip rule add from 10.5.0.1 lookup 100");
  const auto reach = [&](const char* to, const char* from) { return stack.reach(ip(to), ip(from), ib0); };
  EXPECT_EQ(reach("10.0.0.2", "10.0.0.1"), IpReach::on_link);
  EXPECT_EQ(reach("fd00::2", "fd00::1"), IpReach::on_link);
  EXPECT_EQ(reach("10.5.0.2", "10.5.0.1"), IpReach::on_link);
  EXPECT_EQ(reach("10.5.0.2", "10.0.0.1"), IpReach::unknown);
  EXPECT_EQ(reach("10.7.0.1", "10.0.0.1"), IpReach::by_gateway);
  EXPECT_EQ(reach("10.6.0.1", "10.0.0.1"), IpReach::by_gateway);
  EXPECT_EQ(reach("fd07::1", "fd00::1"), IpReach::by_gateway);
  EXPECT_EQ(reach("10.0.0.255", "10.0.0.1"), IpReach::broadcast);
  EXPECT_EQ(reach("10.0.0.1", "10.0.0.1"), IpReach::unknown);
}

TEST_F(IpStackTest, OnlyANewHostNameIsToldOf) {
  ASSERT_EQ(unshare(CLONE_NEWUTS), 0);
  int changes = 0;
  HostNameWatch watch;
  ASSERT_TRUE(watch.start(loop, [&] { ++changes; }));
  ASSERT_EQ(sethostname("renamed", 7), 0);
  EXPECT_TRUE(eventually([&] { return changes > 0; }));
  shell("unshare --uts sh -c 'echo container >/proc/sys/kernel/hostname'");
  for (int turn = 0; turn < 10; ++turn) run_for({});
  EXPECT_EQ(changes, 1);
}

}  // namespace
}  // namespace acmd
