#include "server/librdmacm/librdmacm_way.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace acmd {

HostIps::HostIps(const std::vector<HostEntry>& hosts) {
  for (const HostEntry& host : hosts) {
    if (host.address.is_ip()) sorted_.push_back(key_of(host.address));
  }
  std::ranges::sort(sorted_);
  sorted_.shrink_to_fit();
}

HostIps::Key HostIps::key_of(const Address& address) {
  Key key{static_cast<uint8_t>(address.type())};
  std::ranges::copy(address.bytes(), key.begin() + 1);
  return key;
}

std::optional<Address> HostIps::find_off_link(std::span<const InterfaceAddress> interfaces) const {
  std::vector<std::pair<Key, Key>> links;
  for (const InterfaceAddress& interface : interfaces) {
    auto& [first, last] = links.emplace_back(key_of(interface.address), key_of(interface.address));
    for (size_t bit = interface.prefix_length; bit < 8 * interface.address.bytes().size(); ++bit) {
      const auto mask = static_cast<uint8_t>(0x80 >> bit % 8);
      first[1 + bit / 8] &= static_cast<uint8_t>(~mask);
      last[1 + bit / 8] |= mask;
    }
  }
  std::ranges::sort(links);
  auto next = sorted_.begin();
  for (const auto& [first, last] : links) {
    if (next == sorted_.end() || *next < first) break;
    next = std::upper_bound(next, sorted_.end(), last);
  }
  if (next == sorted_.end()) return std::nullopt;
  return Address::load(static_cast<Address::Type>(next->front()), Bytes{*next}.subspan(1));
}

void WayFacts::configure(const Configuration& configuration) {
  const Options& options = configuration.options;
  option = options.librdmacm;
  kernel_only = options.acme_plus_kernel_only;
  tcp = options.tcp_service();
  own_ips.clear();
  if (!configuration.addresses) return;
  for (const AddressEntry& entry : *configuration.addresses) {
    if (entry.address.is_ip()) own_ips.push_back(entry.address);
  }
}

WayChoice WayFacts::choose() const {
  using enum LibrdmacmWay;
  if (kernel_only) return {kernel, "acme_plus_kernel_only is yes"};
  if (option != automatic) return {option, fmt::format("the option librdmacm is {}", name_of(option))};
  const auto socket_since = [](const std::string& reason) {
    return WayChoice{socket, reason +
                                 "; the socket answers only for addresses that IPoIB cannot resolve, "
                                 "unless the option file says 'librdmacm socket'"};
  };
  if (tcp && tcp->published) {
    return socket_since(fmt::format("server_mode is {}", tcp->all_addresses ? "open" : "loop"));
  }

  // The kernel finds a GID only by IPoIB's own look-up.
  absl::flat_hash_set<Address> on_ipoib;
  for (const InterfaceAddress& interface : interfaces) on_ipoib.insert(interface.address);
  for (const Address& own : own_ips) {
    if (on_ipoib.contains(own)) continue;
    return socket_since(fmt::format("{} in the address file is on no IPoIB interface", own));
  }
  if (const auto far = host_ips.find_off_link(interfaces)) {
    return socket_since(fmt::format("{} in the hosts file is on no IPoIB link", *far));
  }
  // The socket would refuse all that it is asked, and a program can die of it.
  if (!kernel_error.empty()) {
    return {kernel, fmt::format("no IP address needs the socket. The kernel cannot ask acmd ({}), so only "
                                "'librdmacm socket' would give its programs the cache",
                                kernel_error)};
  }
  return {kernel, "the kernel can ask acmd, and no IP address needs the socket"};
}

}  // namespace acmd
