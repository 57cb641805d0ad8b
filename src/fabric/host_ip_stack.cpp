#include "fabric/host_ip_stack.h"

#include <netlink/route/link.h>

#include <algorithm>
#include <array>

#include "fabric/neighbours.h"
#include "fabric/rtnetlink.h"
#include "fabric/source_cache.h"

namespace acmd {
namespace {

// Addresses change in bunches: list them once for each.
constexpr Duration kAddressSettleTime = 10ms;
// Then other descriptors get their turn.
constexpr int kNoticesPerTurn = 256;

constexpr std::array kInterfaceGroups{RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR};
constexpr std::array kRouteGroups{RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE,
                                  RTNLGRP_IPV6_RULE};

}  // namespace

struct HostIpStack::State {
  State(EventLoop& event_loop, Log& daemon_log) : loop(event_loop), log(daemon_log) {}

  Result<> open() {
    auto asking = Rtnetlink::open();
    if (!asking) return tl::unexpected(asking.error());
    auto listening = open_route_socket();
    if (!listening) return tl::unexpected(listening.error());
    kernel = std::move(*asking);
    notices = std::move(*listening);
    for (const int group : kInterfaceGroups) {
      if (const int error = nl_socket_add_membership(notices.get(), group); error < 0) {
        return fail("cannot follow the network interfaces: {}", nl_geterror(error));
      }
    }
    watch = loop.watch(nl_socket_get_fd(notices.get()), [this](EventLoop::Ready) { on_readable(); });
    return {};
  }

  void list_addresses() {
    auto listed = list_ipoib_interfaces();
    if (!listed) {
      log.warning(Topic::fabric, "{}", listed.error());
      return list_timer.start(list_backoff.next(loop.scheduler()));
    }
    list_backoff.reset();
    const bool changed = !interfaces || interfaces->addresses != listed->addresses;
    interfaces = std::move(*listed);
    if (changed) listener(interfaces->addresses);
  }

  // A notice only prompts a fresh listing, so neither its sender nor a gap between notices matters.
  void on_readable() {
    forget_sources();
    for (int i = 0; i < kNoticesPerTurn; ++i) {
      alignas(nlmsghdr) std::array<uint8_t, 8192> buffer;
      const ssize_t size = recv(nl_socket_get_fd(notices.get()), buffer.data(), buffer.size(), MSG_TRUNC);
      if (size < 0 && errno != ENOBUFS) return;
      if (size < 0) log.verbose(Topic::fabric, "missed changes of the network; listing the addresses anew");
      const bool lost = size < 0 || static_cast<size_t>(size) > buffer.size();
      if (lost || concerns_ipoib(reinterpret_cast<nlmsghdr*>(buffer.data()), static_cast<int>(size))) {
        list_timer.start_within(kAddressSettleTime);
      }
    }
  }

  bool concerns_ipoib(nlmsghdr* notice, int size) const {
    for (; nlmsg_ok(notice, size) != 0; notice = nlmsg_next(notice, &size)) {
      const int type = notice->nlmsg_type;
      if ((type == RTM_NEWADDR || type == RTM_DELADDR) && nlmsg_valid_hdr(notice, sizeof(ifaddrmsg)) != 0) {
        if (is_known(static_cast<int>(static_cast<ifaddrmsg*>(nlmsg_data(notice))->ifa_index))) return true;
      } else if ((type == RTM_NEWLINK || type == RTM_DELLINK) &&
                 nlmsg_valid_hdr(notice, sizeof(ifinfomsg)) != 0) {
        if (is_known(static_cast<ifinfomsg*>(nlmsg_data(notice))->ifi_index) || is_of_ipoib_link(notice))
          return true;
      }
    }
    return false;
  }

  bool is_known(int index) const {
    return !interfaces || std::ranges::find(interfaces->indexes, index) != interfaces->indexes.end();
  }

  static bool is_of_ipoib_link(nlmsghdr* notice) {
    const Owned<nl_msg, nlmsg_free> message{nlmsg_convert(notice)};
    if (!message) return true;
    nlmsg_set_proto(message.get(), NETLINK_ROUTE);
    bool ipoib = true;
    const auto check = [](nl_object* link, void* result) {
      *static_cast<bool*>(result) = is_ipoib(reinterpret_cast<rtnl_link*>(link));
    };
    nl_msg_parse(message.get(), check, &ipoib);
    return ipoib;
  }

  // Routes can change all day. They are followed only while there is something to forget.
  void follow_routes(bool follow) {
    if (std::exchange(following_routes, follow) == follow) return;
    for (const int group : kRouteGroups) {
      (follow ? nl_socket_add_membership : nl_socket_drop_membership)(notices.get(), group);
    }
  }

  void forget_sources() {
    sources = {};
    follow_routes(false);
  }

  const Address* learn_source(const Address& destination) {
    if (sources.full()) sources = {};
    follow_routes(true);
    const auto source = kernel.source_for(destination);
    if (source) return sources.add(destination, *source);
    log.warning(Topic::failure, "{}", source.error());
    return nullptr;
  }

  EventLoop& loop;
  Log& log;
  Listener listener;
  Rtnetlink kernel;
  RouteSocket notices;
  EventLoop::Watch watch;
  std::optional<IpoibInterfaces> interfaces;
  SourceCache sources;
  bool following_routes = false;
  Neighbours neighbours{loop.scheduler(), log, kernel};
  Backoff list_backoff{100ms, 60s};
  Timer list_timer{loop.scheduler(), [this] { list_addresses(); }};
};

Result<std::vector<InterfaceAddress>> list_interface_addresses() {
  return list_ipoib_interfaces().map([](IpoibInterfaces found) { return std::move(found.addresses); });
}

HostIpStack::HostIpStack(EventLoop& loop, Log& log) : state_(std::make_unique<State>(loop, log)) {}

HostIpStack::~HostIpStack() = default;

Result<> HostIpStack::start(Listener listener) {
  state_->listener = std::move(listener);
  return state_->open().map([this] { state_->list_addresses(); });
}

std::optional<Address> HostIpStack::source_for(const Address& destination) {
  if (!destination.is_ip() || !state_->notices) return std::nullopt;
  const Address* source = state_->sources.find(destination);
  if (source == nullptr) source = state_->learn_source(destination);
  if (source == nullptr || !*source) return std::nullopt;
  return *source;
}

Ticket HostIpStack::find_neighbour(const Address& destination, int interface_index,
                                   std::function<void(std::optional<Gid>)> done) {
  return state_->neighbours.find(destination, interface_index, std::move(done));
}

}  // namespace acmd
