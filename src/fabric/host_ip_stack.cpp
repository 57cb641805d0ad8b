#include "fabric/host_ip_stack.h"

#include <netlink/route/link.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "base/pacer.h"
#include "fabric/neighbours.h"
#include "fabric/rtnetlink.h"
#include "fabric/source_cache.h"

namespace acmd {
namespace {

// Addresses are listed as soon as they change, unless they keep changing.
constexpr Pace kListingPace{4, 10ms};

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
    return neighbours.open(loop);
  }

  void list_addresses() {
    list_timer.stop();
    listing_due = false;
    listings.count(kListingPace, loop.scheduler().now());
    auto listed = list_ipoib_interfaces();
    if (!listed) {
      log.warning(Topic::fabric, "{}", listed.error());
      return list_timer.start(list_backoff.next(loop.scheduler()));
    }
    list_backoff.reset();
    const bool changed = !interfaces || interfaces->addresses != listed->addresses;
    const bool links_changed = interfaces != *listed;
    if (!interfaces || interfaces->indexes != listed->indexes) neighbours.set_interfaces(listed->indexes);
    interfaces = std::move(*listed);
    if (changed) listener(interfaces->addresses);
    if (links_changed && link_listener) link_listener(interfaces->links, interfaces->addresses);
  }

  void on_readable() {
    take_notices();
    if (!listing_due) return;
    const Duration delay = listings.delay(kListingPace, loop.scheduler().now());
    delay > Duration::zero() ? list_timer.start_within(delay) : list_addresses();
  }

  // A notice only prompts a fresh listing, so neither its sender nor a gap between notices matters.
  void take_notices() {
    read_notices(notices, [this](nlmsghdr* notice) {
      forget_sources();
      if (notice == nullptr)
        log.verbose(Topic::fabric, "missed changes of the network; listing the addresses anew");
      listing_due = listing_due || notice == nullptr || concerns_ipoib(notice);
    });
  }

  bool concerns_ipoib(nlmsghdr* notice) const {
    const int type = notice->nlmsg_type;
    if ((type == RTM_NEWADDR || type == RTM_DELADDR) && nlmsg_valid_hdr(notice, sizeof(ifaddrmsg)) != 0)
      return is_known(static_cast<int>(static_cast<ifaddrmsg*>(nlmsg_data(notice))->ifa_index));
    if ((type == RTM_NEWLINK || type == RTM_DELLINK) && nlmsg_valid_hdr(notice, sizeof(ifinfomsg)) != 0)
      return is_known(static_cast<ifinfomsg*>(nlmsg_data(notice))->ifi_index) || is_of_ipoib_link(notice);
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
  LinkListener link_listener;
  Rtnetlink kernel;
  RouteSocket notices;
  EventLoop::Watch watch;
  std::optional<IpoibInterfaces> interfaces;
  SourceCache sources;
  bool following_routes = false;
  NeighbourNotices neighbours;
  bool listing_due = false;
  Pacer listings;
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

void HostIpStack::follow_links(LinkListener listener) { state_->link_listener = std::move(listener); }

const Address* HostIpStack::source_for(const Address& destination) {
  if (!destination.is_ip() || !state_->notices) return nullptr;
  const Address* source = state_->sources.find(destination);
  if (source == nullptr) source = state_->learn_source(destination);
  return source != nullptr && *source ? source : nullptr;
}

IpReach HostIpStack::reach(const Address& destination, const Address& source, int interface_index) {
  return state_->kernel.reach(destination, source, interface_index);
}

Neighbour HostIpStack::neighbour(const Address& destination, int interface_index) {
  return state_->kernel.neighbour(destination, interface_index, state_->loop.scheduler().now());
}

Ticket HostIpStack::follow_neighbours(NeighbourListener listener) {
  return state_->neighbours.follow(std::move(listener));
}

bool HostIpStack::solicit(const Address& destination, int interface_index, Solicit whom) {
  const Result<bool> asking = state_->kernel.solicit(destination, interface_index, whom);
  if (!asking) state_->log.warning(Topic::failure, "{}", asking.error());
  return asking.value_or(false);
}

bool HostIpStack::behind() {
  if (!state_->notices) return false;
  pollfd notices{.fd = nl_socket_get_fd(state_->notices.get()), .events = POLLIN};
  return state_->listing_due || ::poll(&notices, 1, 0) > 0;
}

void HostIpStack::catch_up() {
  if (!state_->notices) return;
  state_->take_notices();
  if (state_->listing_due) state_->list_addresses();
}

}  // namespace acmd
