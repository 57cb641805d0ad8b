#include "fabric/rtnetlink.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <netlink/attr.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/neighbour.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

namespace acmd {
namespace {

constexpr int kNoticesPerTurn = 256;
// NDA_FLAGS_EXT and NTF_EXT_MANAGED, which headers before Linux 5.16 lack.
constexpr int kNeighbourMoreFlags = 15;
constexpr uint32_t kNeighbourManaged = 1;

using NetlinkCache = Owned<nl_cache, nl_cache_free>;

Bytes bytes_of(nl_addr* address) {
  if (address == nullptr) return {};
  return {static_cast<const uint8_t*>(nl_addr_get_binary_addr(address)), nl_addr_get_len(address)};
}

uint8_t family_of(const Address& address) {
  return address.type() == Address::Type::ipv4 ? AF_INET : AF_INET6;
}

std::optional<Address> ip_address(int family, Bytes bytes) {
  if (family != AF_INET && family != AF_INET6) return std::nullopt;
  return Address::load(family == AF_INET ? Address::Type::ipv4 : Address::Type::ipv6, bytes);
}

template <class T>
void for_each_in(const NetlinkCache& cache, auto&& visit) {
  for (nl_object* object = nl_cache_get_first(cache.get()); object != nullptr;
       object = nl_cache_get_next(object)) {
    visit(reinterpret_cast<T*>(object));
  }
}

std::optional<LinkAddress> link_address_of(nl_addr* address) {
  const Bytes bytes = bytes_of(address);
  if (bytes.size() != LinkAddress::kSize) return std::nullopt;
  return LinkAddress{load_host<decltype(LinkAddress::bytes)>(bytes, 0)};
}

std::optional<IpoibLink> describe_link(rtnl_link* link) {
  const auto own = link_address_of(rtnl_link_get_addr(link));
  const auto broadcast = link_address_of(rtnl_link_get_broadcast(link));
  if (!own || !broadcast) return std::nullopt;
  const unsigned flags = rtnl_link_get_flags(link);
  return IpoibLink{.index = rtnl_link_get_ifindex(link),
                   .name = rtnl_link_get_name(link),
                   .own = *own,
                   .broadcast = *broadcast,
                   .up = (flags & IFF_UP) != 0,
                   .running = (flags & IFF_RUNNING) != 0,
                   .uses_arp = (flags & IFF_NOARP) == 0};
}

// A request with its family's header, and the address that it is about.
template <class Header>
Owned<nl_msg, nlmsg_free> request_about(int type, int flags, Header header, int attribute,
                                        const Address& address) {
  Owned<nl_msg, nlmsg_free> request{nlmsg_alloc_simple(type, flags)};
  if (!request) throw std::bad_alloc{};
  nlmsg_append(request.get(), &header, sizeof(header), NLMSG_ALIGNTO);
  nla_put(request.get(), attribute, static_cast<int>(address.bytes().size()), address.bytes().data());
  return request;
}

Owned<nl_msg, nlmsg_free> route_request(const Address& destination, const Address& source, unsigned flags) {
  const rtmsg header{.rtm_family = family_of(destination),
                     .rtm_dst_len = static_cast<uint8_t>(destination.bytes().size() * 8),
                     .rtm_src_len = static_cast<uint8_t>(source.bytes().size() * 8),
                     .rtm_flags = flags};
  auto request = request_about(RTM_GETROUTE, 0, header, RTA_DST, destination);
  if (source) nla_put(request.get(), RTA_SRC, static_cast<int>(source.bytes().size()), source.bytes().data());
  return request;
}

Owned<nl_msg, nlmsg_free> neighbour_request(const Address& destination, int interface_index) {
  const ndmsg header{.ndm_family = family_of(destination), .ndm_ifindex = interface_index};
  return request_about(RTM_GETNEIGH, 0, header, NDA_DST, destination);
}

nlattr* route_attribute(nlmsghdr* route, int type) { return nlmsg_find_attr(route, sizeof(rtmsg), type); }

IpReach reach_of(nlmsghdr* route, int interface_index) {
  const int type = static_cast<rtmsg*>(nlmsg_data(route))->rtm_type;
  if (type == RTN_BROADCAST) return IpReach::broadcast;
  if (type != RTN_UNICAST) return IpReach::unknown;
  if (route_attribute(route, RTA_GATEWAY) != nullptr || route_attribute(route, RTA_VIA) != nullptr)
    return IpReach::by_gateway;
  const nlattr* const interface = route_attribute(route, RTA_OIF);
  return interface != nullptr && nla_get_s32(interface) == interface_index ? IpReach::on_link
                                                                           : IpReach::unknown;
}

Neighbour::State neighbour_state(const ndmsg& entry) {
  if ((entry.ndm_state & NUD_FAILED) != 0) return Neighbour::State::failed;
  if ((entry.ndm_state & (NUD_PERMANENT | NUD_NOARP)) != 0) return Neighbour::State::fixed;
  if ((entry.ndm_state & (NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE)) == 0)
    return Neighbour::State::absent;
  return (entry.ndm_flags & NTF_EXT_LEARNED) != 0 ? Neighbour::State::fixed : Neighbour::State::learnt;
}

// The interface's base_reachable_time: 30 s unless the site has changed it, and zero where it cannot be read.
Duration base_reachable_time(const ndmsg& entry) {
  std::array<char, IF_NAMESIZE> name{};
  if (if_indextoname(static_cast<unsigned>(entry.ndm_ifindex), name.data()) == nullptr) return {};
  int64_t milliseconds = 0;
  std::ifstream{fmt::format("/proc/sys/net/{}/neigh/{}/base_reachable_time_ms",
                            entry.ndm_family == AF_INET ? "ipv4" : "ipv6", name.data())} >>
      milliseconds;
  return std::chrono::milliseconds{milliseconds};
}

// What the kernel has only overheard it files as stale, with a confirmation twice base_reachable_time back.
// An entry that turns stale by itself does so within one and a half times that of its confirmation.
bool is_overheard(const ndmsg& entry, Duration confirmation_to_update) {
  if (entry.ndm_state != NUD_STALE) return false;
  const Duration base = base_reachable_time(entry);
  return std::chrono::abs(confirmation_to_update - 2 * base) < base / 4;
}

// How long ago the kernel had a sign of an entry's owner, or gave up on it.
Duration neighbour_age(nlmsghdr* message, const ndmsg& entry) {
  const nlattr* const attribute = nlmsg_find_attr(message, sizeof(ndmsg), NDA_CACHEINFO);
  nda_cacheinfo ages{};
  nla_memcpy(&ages, attribute, sizeof ages);
  const Duration tick = Duration{1s} / sysconf(_SC_CLK_TCK);
  const Duration confirmed = ages.ndm_confirmed * tick;
  const Duration updated = ages.ndm_updated * tick;
  return is_overheard(entry, confirmed - updated) || entry.ndm_state == NUD_FAILED ? updated : confirmed;
}

}  // namespace

Result<RouteSocket> open_route_socket() {
  RouteSocket socket{nl_socket_alloc()};
  const int error = socket ? nl_connect(socket.get(), NETLINK_ROUTE) : -NLE_NOMEM;
  if (error < 0) return fail("cannot open rtnetlink: {}", nl_geterror(error));
  return socket;
}

bool is_ipoib(rtnl_link* link) { return rtnl_link_get_arptype(link) == ARPHRD_INFINIBAND; }

void read_notices(const RouteSocket& socket, const std::function<void(nlmsghdr*)>& visit) {
  for (int i = 0; i < kNoticesPerTurn; ++i) {
    alignas(nlmsghdr) std::array<uint8_t, 8192> buffer;
    auto size = static_cast<int>(
        recv(nl_socket_get_fd(socket.get()), buffer.data(), buffer.size(), MSG_TRUNC | MSG_DONTWAIT));
    if (size < 0 && errno != ENOBUFS) return;
    if (size < 0 || std::cmp_greater(size, buffer.size())) {
      visit(nullptr);
      continue;
    }
    for (auto* notice = reinterpret_cast<nlmsghdr*>(buffer.data()); nlmsg_ok(notice, size) != 0;
         notice = nlmsg_next(notice, &size)) {
      visit(notice);
    }
  }
}

Neighbour read_neighbour(nlmsghdr* message, TimePoint now) {
  rtnl_neigh* parsed = nullptr;
  if (rtnl_neigh_parse(message, &parsed) < 0) return {};
  const Owned<rtnl_neigh, rtnl_neigh_put> owned{parsed};
  const ndmsg& entry = *static_cast<ndmsg*>(nlmsg_data(message));
  Neighbour found{
      .address = ip_address(entry.ndm_family, bytes_of(rtnl_neigh_get_dst(parsed))).value_or(Address{}),
      .interface_index = entry.ndm_ifindex,
      .state = neighbour_state(entry),
      .confirmed = now};
  if (found.state != Neighbour::State::fixed) found.confirmed -= neighbour_age(message, entry);
  if (!found.valid()) return found;
  if (const auto link_address = link_address_of(rtnl_neigh_get_lladdr(parsed)))
    found.gid = link_address->gid();
  if (!found.gid.guid || found.gid.is_multicast()) found.state = Neighbour::State::absent;
  return found;
}

Result<Rtnetlink> Rtnetlink::open() {
  return open_route_socket().map([](RouteSocket socket) {
    // Each request then has one answer: what it asks for, or an error.
    nl_socket_disable_auto_ack(socket.get());
    Rtnetlink kernel;
    kernel.socket_ = std::move(socket);
    return kernel;
  });
}

Result<IpoibInterfaces> list_ipoib_interfaces() {
  // A dump that fails leaves its rest in the socket, so it gets one of its own.
  const auto socket = open_route_socket();
  if (!socket) return tl::unexpected(socket.error());
  nl_cache* dump = nullptr;
  if (const int error = rtnl_link_alloc_cache(socket->get(), AF_UNSPEC, &dump); error < 0) {
    return fail("cannot list the network interfaces: {}", nl_geterror(error));
  }
  IpoibInterfaces found;
  for_each_in<rtnl_link>(NetlinkCache{dump}, [&](rtnl_link* link) {
    if (!is_ipoib(link)) return;
    found.indexes.push_back(rtnl_link_get_ifindex(link));
    if (auto described = describe_link(link)) found.links.push_back(std::move(*described));
  });

  if (const int error = rtnl_addr_alloc_cache(socket->get(), &dump); error < 0) {
    return fail("cannot list the IP addresses: {}", nl_geterror(error));
  }
  for_each_in<rtnl_addr>(NetlinkCache{dump}, [&](rtnl_addr* entry) {
    const auto link = std::ranges::find(found.links, rtnl_addr_get_ifindex(entry), &IpoibLink::index);
    const auto address = ip_address(rtnl_addr_get_family(entry), bytes_of(rtnl_addr_get_local(entry)));
    const bool unconfirmed = (rtnl_addr_get_flags(entry) & (IFA_F_TENTATIVE | IFA_F_DADFAILED)) != 0;
    if (link == found.links.end() || !link->up || !address || unconfirmed) return;
    found.addresses.push_back({.address = *address,
                               .interface = link->name,
                               .interface_index = link->index,
                               .gid = link->own.gid(),
                               .pkey = link->pkey(),
                               .prefix_length = static_cast<uint8_t>(rtnl_addr_get_prefixlen(entry))});
  });
  return found;
}

Result<int> Rtnetlink::ask(Message request, const std::function<void(nlmsghdr*)>& on_answer) {
  if (!socket_) return fail("rtnetlink is not open");
  if (const int error = nl_send_auto(socket_.get(), request.get()); error < 0) {
    return fail("cannot send to rtnetlink: {}", nl_geterror(error));
  }
  for (;;) {
    alignas(nlmsghdr) std::array<uint8_t, 8192> buffer;
    const ssize_t size = recv(nl_socket_get_fd(socket_.get()), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0) return fail_errno("no answer from rtnetlink");
    auto* const answer = reinterpret_cast<nlmsghdr*>(buffer.data());
    if (nlmsg_ok(answer, static_cast<int>(size)) == 0 ||
        answer->nlmsg_seq != nlmsg_hdr(request.get())->nlmsg_seq) {
      continue;
    }
    if (answer->nlmsg_type == NLMSG_ERROR) return -static_cast<nlmsgerr*>(nlmsg_data(answer))->error;
    on_answer(answer);
    return 0;
  }
}

Result<Address> Rtnetlink::source_for(const Address& destination) {
  Address source;
  const auto asked = ask(route_request(destination, {}, 0), [&](nlmsghdr* route) {
    if (const nlattr* const found = route_attribute(route, RTA_PREFSRC)) {
      const Bytes bytes{static_cast<const uint8_t*>(nla_data(found)), static_cast<size_t>(nla_len(found))};
      source = Address::load(destination.type(), bytes).value_or(Address{});
    }
  });
  return asked.map([&](int) { return source; });
}

IpReach Rtnetlink::reach(const Address& destination, const Address& source, int interface_index) {
  IpReach reach = IpReach::unknown;
  const auto read = [&](nlmsghdr* route) { reach = reach_of(route, interface_index); };
  // Given an interface, IPv4 takes any address to be on its link, unless asked for the table's own entry.
  Message request = route_request(destination, source, RTM_F_FIB_MATCH);
  nla_put_s32(request.get(), RTA_OIF, interface_index);
  ask(std::move(request), read);
  // The route may leave by another interface, or have several gateways.
  if (reach == IpReach::unknown) ask(route_request(destination, source, 0), read);
  return reach;
}

Neighbour Rtnetlink::neighbour(const Address& destination, int interface_index, TimePoint now) {
  Neighbour found{destination, interface_index};
  ask(neighbour_request(destination, interface_index),
      [&](nlmsghdr* answer) { found = read_neighbour(answer, now); });
  return found;
}

Result<bool> Rtnetlink::solicit(const Address& destination, int interface_index, IpStack::Solicit whom) {
  ndmsg entry{.ndm_family = family_of(destination), .ndm_ifindex = interface_index};
  uint32_t more_flags = 0;
  ask(neighbour_request(destination, interface_index), [&](nlmsghdr* answer) {
    entry = *static_cast<ndmsg*>(nlmsg_data(answer));
    nla_memcpy(&more_flags, nlmsg_find_attr(answer, sizeof(ndmsg), kNeighbourMoreFlags), sizeof more_flags);
  });
  const Neighbour::State state = neighbour_state(entry);
  const bool learnt = state == Neighbour::State::learnt;
  if (state == Neighbour::State::fixed || (whom == IpStack::Solicit::owner && !learnt)) return false;

  entry.ndm_flags &= NTF_ROUTER;
  Result<> changed;
  if (learnt) {
    // Left to itself, the kernel would ask the owner only five seconds after a use, and everyone three later.
    entry.ndm_state = whom == IpStack::Solicit::owner ? NUD_PROBE : NUD_NONE;
    changed = change_neighbour(destination, entry);
  }
  if (changed && whom == IpStack::Solicit::everyone) {
    entry.ndm_state = NUD_NONE;
    entry.ndm_flags |= NTF_USE;
    changed = change_neighbour(destination, entry);
  }
  // Each change takes this flag away, and one that carries it starts no solicitation.
  if (changed && (more_flags & kNeighbourManaged) != 0)
    changed = change_neighbour(destination, entry, kNeighbourManaged);
  return changed.map([] { return true; });
}

Result<> Rtnetlink::change_neighbour(const Address& destination, const ndmsg& header, uint32_t more_flags) {
  const int flags = NLM_F_ACK | NLM_F_REPLACE | ((header.ndm_flags & NTF_USE) != 0 ? NLM_F_CREATE : 0);
  Message request = request_about(RTM_NEWNEIGH, flags, header, NDA_DST, destination);
  if (more_flags != 0) nla_put_u32(request.get(), kNeighbourMoreFlags, more_flags);
  return ask(std::move(request), [](nlmsghdr*) {}).and_then([&](int error) -> Result<> {
    if (error == 0) return {};
    return fail("cannot solicit {}: {}{}", destination, std::strerror(error),
                error == EPERM ? "; this needs CAP_NET_ADMIN" : "");
  });
}

}  // namespace acmd
