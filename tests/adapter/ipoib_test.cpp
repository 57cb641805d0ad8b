#include <net/if_arp.h>
#include <netlink/route/link.h>
#include <netlink/route/neighbour.h>

#include "probe.h"

namespace probe {

class Ipoib : public Adapter {
 protected:
  void SetUp() override {
    Adapter::SetUp();
    ASSERT_EQ(nl_connect(socket, NETLINK_ROUTE), 0);
  }
  void TearDown() override {
    nl_socket_free(socket);
    Adapter::TearDown();
  }

  std::shared_ptr<rtnl_link> link(const char* name) const {
    rtnl_link* found = nullptr;
    EXPECT_EQ(rtnl_link_get_kernel(socket, 0, name, &found), 0);
    return {found, rtnl_link_put};
  }
  static const uint8_t* bytes(nl_addr* address) {
    EXPECT_EQ(nl_addr_get_len(address), 20);
    return static_cast<const uint8_t*>(nl_addr_get_binary_addr(address));
  }

  nl_sock* socket = nl_socket_alloc();
};

TEST_F(Ipoib, LinksShowTheirPortAndPartition) {
  acmlab("interface a:2 ib1.8001 --pkey 1 10.1.0.1/16");
  const auto main = link("ib0"), child = link("ib1.8001");
  EXPECT_EQ(rtnl_link_get_arptype(link("lo").get()), ARPHRD_LOOPBACK);
  EXPECT_EQ(rtnl_link_get_arptype(main.get()), ARPHRD_INFINIBAND);
  EXPECT_EQ(memcmp(bytes(rtnl_link_get_addr(main.get())) + 4, gid(1).raw, 16), 0);
  EXPECT_EQ(memcmp(bytes(rtnl_link_get_addr(child.get())) + 4, gid(2).raw, 16), 0);
  EXPECT_EQ(memcmp(bytes(rtnl_link_get_broadcast(main.get())) + 8, "\xFF\xFF", 2), 0);
  EXPECT_EQ(memcmp(bytes(rtnl_link_get_broadcast(child.get())) + 8, "\x80\x01", 2), 0);
}

TEST_F(Ipoib, NeighboursShowTheirGid) {
  ASSERT_EQ(system("ip neighbour add 10.0.0.9 dev ib0 lladdr 1a:00:00:02:ff:ff"), 0);
  nl_cache* cache = nullptr;
  nl_addr* address = nullptr;
  ASSERT_EQ(rtnl_neigh_alloc_cache(socket, &cache) | nl_addr_parse("10.0.0.9", AF_INET, &address), 0);
  rtnl_neigh* neighbour = rtnl_neigh_get(cache, rtnl_link_get_ifindex(link("ib0").get()), address);
  ASSERT_NE(neighbour, nullptr);
  EXPECT_EQ(memcmp(bytes(rtnl_neigh_get_lladdr(neighbour)) + 4, gid(3).raw, 16), 0);
  rtnl_neigh_put(neighbour);
  nl_addr_put(address);
  nl_cache_free(cache);
}

}  // namespace probe
