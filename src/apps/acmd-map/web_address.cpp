#include "apps/acmd-map/web_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>

#include "fabric/host_ip_stack.h"

namespace acmd::publisher {
namespace {

// Each that a host cannot reach costs it a time-out.
constexpr size_t kMostUrls = 4;

bool takes_ipv4_too(int socket) {
  int only = 1;
  socklen_t size = sizeof only;
  return ::getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only, &size) == 0 && only == 0;
}

// Empty for a link-local one, which a URL cannot name for another host.
std::optional<Address> address_of(const sockaddr* address) {
  const auto bytes_of = [](const auto& field) {
    return Bytes{reinterpret_cast<const uint8_t*>(&field), sizeof field};
  };
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET)
    return Address::load(Address::Type::ipv4,
                         bytes_of(reinterpret_cast<const sockaddr_in*>(address)->sin_addr));
  const auto* const ipv6 = reinterpret_cast<const sockaddr_in6*>(address);
  if (address->sa_family != AF_INET6 || ipv6->sin6_scope_id != 0) return std::nullopt;
  return Address::load(Address::Type::ipv6, bytes_of(ipv6->sin6_addr));
}

}  // namespace

Result<WebAddress> WebAddress::open(const ListenAddress& wanted, Log& log) {
  WebAddress web;
  web.only_ = wanted.address;
  const auto listen = [&](uint16_t port) {
    if (wanted.address) return listen_tcp(wanted.address.to_string(), port);
    Result<ListeningSocket> both = listen_tcp("::", port);
    web.has_ipv6_ = both && takes_ipv4_too(both->fd.get());
    return web.has_ipv6_ ? std::move(both) : listen_tcp("0.0.0.0", port);
  };
  Result<ListeningSocket> socket = listen(wanted.port != 0 ? wanted.port : kDefaultWebPort);
  if (!socket && wanted.port == 0) {
    log.warning(Topic::daemon, "{}; taking another", socket.error());
    socket = listen(0);
  }
  if (!socket) return tl::unexpected(socket.error());
  web.socket_ = std::move(*socket);
  web.port_ = local_port(web.socket());
  return web;
}

void WebAddress::refresh(Guid port) {
  const auto ipoib = list_interface_addresses();
  ifaddrs* first = nullptr;
  if (!ipoib || ::getifaddrs(&first) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, ::freeifaddrs};
  addresses_.clear();
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const std::optional<Address> address = address_of(each->ifa_addr);
    if (!address || (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING) continue;
    if (address->type() == Address::Type::ipv6 && !has_ipv6_) continue;
    const auto found = std::ranges::find(*ipoib, *address, &InterfaceAddress::address);
    addresses_.push_back({.address = *address,
                          .pkey = found != ipoib->end() && found->gid.guid == port ? found->pkey : PKey{}});
  }
  std::ranges::stable_sort(addresses_, {}, [](const InterfaceAddress& each) { return each.address.type(); });
}

std::vector<std::string> WebAddress::urls(PKey partition) const {
  const auto url_of = [this](const Address& address) {
    return "http://" + ListenAddress{address, port_}.to_string();
  };
  if (only_) return {url_of(only_)};
  std::vector<std::string> urls;
  for (const PKey network : {partition, kDefaultPKey, PKey{}}) {
    for (const InterfaceAddress& each : addresses_) {
      if (!each.pkey.same_partition(network) || urls.size() == kMostUrls) continue;
      if (std::string url = url_of(each.address); std::ranges::find(urls, url) == urls.end())
        urls.push_back(std::move(url));
    }
  }
  return urls;
}

}  // namespace acmd::publisher
