// libnl: makes the lab's veth interfaces look like IPoIB. Their Ethernet addresses say which port and
// partition they stand for.
#include <dlfcn.h>
#include <net/if_arp.h>
#include <netlink/route/link.h>
#include <netlink/route/neighbour.h>

#include <map>

#include "adapter/hub.h"
#include "wire/mad.h"

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

// Looked up by hand, so that programs that use no libnl do not load it.
#define LIBNL(function) reinterpret_cast<decltype(&(function))>(dlsym(libnl(), #function))

namespace {

void* libnl() {
  static void* const library = dlopen("libnl-route-3.so.200", RTLD_LAZY);
  return library;
}

struct StandIn {
  uint32_t port;
  uint16_t pkey;
};

std::optional<StandIn> decode(nl_addr* address) {
  if (!address || LIBNL(nl_addr_get_len)(address) != 6) return std::nullopt;
  const View mac{static_cast<const uint8_t*>(LIBNL(nl_addr_get_binary_addr)(address)), 6};
  if (mac[0] != kIpoibMark) return std::nullopt;
  return StandIn{static_cast<uint32_t>(get_be(mac, 1, 3)), get_be16(mac, 4)};
}

// Callers borrow these addresses, so each is made once and kept.
nl_addr* link_address(uint32_t qpn, const Gid& gid) {
  std::array<uint8_t, 20> bytes;
  put_be(bytes, 0, 4, qpn);
  std::ranges::copy(gid, &bytes[4]);
  const auto lock = lock_adapter();
  static auto& made = *new std::map<decltype(bytes), nl_addr*>;
  nl_addr*& address = made[bytes];
  if (!address) address = LIBNL(nl_addr_build)(AF_UNSPEC, bytes.data(), bytes.size());
  return address;
}

nl_addr* as_ipoib(nl_addr* address) {
  const auto stand_in = decode(address);
  Message reply;
  if (!stand_in || !call(Op::query_gid, bytes_of(stand_in->port), reply)) return address;
  return link_address(kIpoibQpn, reply.as<Gid>());
}

}  // namespace

unsigned rtnl_link_get_arptype(rtnl_link* link) {
  return decode(LIBNL(rtnl_link_get_addr)(link)) ? ARPHRD_INFINIBAND : LIBNL(rtnl_link_get_arptype)(link);
}

nl_addr* rtnl_link_get_addr(rtnl_link* link) { return as_ipoib(LIBNL(rtnl_link_get_addr)(link)); }

nl_addr* rtnl_link_get_broadcast(rtnl_link* link) {
  const auto stand_in = decode(LIBNL(rtnl_link_get_addr)(link));
  if (!stand_in) return LIBNL(rtnl_link_get_broadcast)(link);
  Gid group{0xFF, 0x12, 0x40, 0x1B};
  put_be(group, 4, 2, stand_in->pkey);
  put_be(group, 12, 4, 0xFFFFFFFF);
  return link_address(kMulticastQpn, group);
}

nl_addr* rtnl_neigh_get_lladdr(rtnl_neigh* neighbour) {
  return as_ipoib(LIBNL(rtnl_neigh_get_lladdr)(neighbour));
}
