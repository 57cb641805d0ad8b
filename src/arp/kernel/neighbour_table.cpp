#include "arp/kernel/neighbour_table.h"

#include <netlink/attr.h>

#include <fstream>

#include "fabric/rtnetlink.h"

namespace acmd::arp {
namespace {

// Other network namespaces lack these files.
std::optional<TableLimits> read_limits(Address::Type family) {
  const std::string stem = fmt::format("/proc/sys/net/{}/neigh/default/gc_thresh", name_of(family));
  TableLimits limits;
  if (!(std::ifstream{stem + "2"} >> limits.soft) || !(std::ifstream{stem + "3"} >> limits.hard))
    return std::nullopt;
  return limits;
}

// By netlink, since the unit's ProtectKernelTunables makes those files read-only.
Result<> write_limits(Address::Type family, TableLimits limits) {
  const auto socket = open_route_socket();
  if (!socket) return tl::unexpected(socket.error());
  const bool ipv4 = family == Address::Type::ipv4;
  ndtmsg header{.ndtm_family = static_cast<uint8_t>(ipv4 ? AF_INET : AF_INET6)};
  nl_msg* const request = nlmsg_alloc_simple(RTM_SETNEIGHTBL, 0);
  if (request == nullptr) throw std::bad_alloc{};
  nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO);
  nla_put_string(request, NDTA_NAME, ipv4 ? "arp_cache" : "ndisc_cache");
  nla_put_u32(request, NDTA_THRESH2, limits.soft);
  nla_put_u32(request, NDTA_THRESH3, limits.hard);
  const int error = nl_send_sync(socket->get(), request);  // It frees the request.
  if (error < 0)
    return fail("{}{}", nl_geterror(error), error == -NLE_PERM ? "; this needs CAP_NET_ADMIN" : "");
  return {};
}

}  // namespace

void raise_table_limits(std::span<const InterfaceAddress> addresses, Log& log) {
  for (const Address::Type family : kFamilies) {
    const std::optional<TableLimits> now = read_limits(family);
    if (!now) continue;
    const TableLimits wanted = limits_for(possible_neighbours(addresses, family), *now);
    if (wanted == *now) continue;
    if (const Result<> written = write_limits(family, wanted)) {
      log.info(Topic::daemon, "raised net.{}.neigh.default.gc_thresh2 and 3 from {} and {} to {} and {}",
               name_of(family), now->soft, now->hard, wanted.soft, wanted.hard);
    } else {
      log.warning(Topic::daemon, "cannot raise the neighbour table's limits: {}", written.error());
    }
  }
}

std::vector<Finding> small_table_findings(std::span<const InterfaceAddress> addresses) {
  std::vector<Finding> findings;
  for (const Address::Type family : kFamilies) {
    const std::optional<TableLimits> now = read_limits(family);
    if (!now) continue;
    if (auto found = small_table_finding(family, possible_neighbours(addresses, family), *now))
      findings.push_back(std::move(*found));
  }
  return findings;
}

}  // namespace acmd::arp
