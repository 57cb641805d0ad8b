#include <absl/container/flat_hash_map.h>

#include "apps/acmctl/checkup.h"
#include "config/hosts_file.h"
#include "protocol/spelling.h"

namespace acmd {

void check_hosts_file(Checkup& checkup, const HostView& host, const Options& options) {
  if (options.addr_preload != AddressPreload::acm_hosts) return;
  absl::flat_hash_map<Address, std::vector<const PortInfo*>> own;
  for (const EndpointView& endpoint : host.endpoints) {
    const PortView* const port = host.port(endpoint.id.port);
    if (port == nullptr || !port->info.active()) continue;
    for (const LocalAddress& local : endpoint.addresses) own[local.address].push_back(&port->info);
  }
  for (const HostEntry& entry : read_hosts_file(TextSource::file(options.addr_data_file)).value) {
    const auto found = own.find(entry.address);
    const auto has_it = [&](const PortInfo* port) { return port->has_gid(entry.gid); };
    if (found == own.end() || std::ranges::any_of(found->second, has_it)) continue;
    checkup.findings.push_back(
        {FindingSeverity::error, Check::names,
         fmt::format("duplicate address: '{}' is this host's, but {} gives it to the port {}",
                     spell(entry.address), printable(options.addr_data_file), entry.gid),
         "Correct the hosts file on all hosts, or this host's address file."});
  }
}

}  // namespace acmd
