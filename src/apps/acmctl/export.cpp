// acmctl cache export.
#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "config/hosts_file.h"
#include "config/route_file.h"

namespace acmd {
namespace {

Gid gid_of(const Json& object, std::string_view key) {
  return Gid::parse(text_of(object, key)).value_or(Gid{});
}

const Json& port_named(const Json& status, const Json& name) {
  const Json& ports = status.at("ports");
  const auto found =
      std::find_if(ports.begin(), ports.end(), [&](const Json& port) { return port.at("port") == name; });
  return ports.at(static_cast<size_t>(found - ports.begin()));
}

// This host's own addresses are there too, so that the file serves other hosts.
OrStop<std::string> export_hosts(ControlClient& client, const Json& status) {
  std::map<std::string, HostEntry> hosts;
  const auto add = [&](const Json& entry, Gid gid) {
    const std::string name = text_of(entry, "address");
    const Address address = read_spelt(name);
    if (gid && (address.is_ip() || address.type() == Address::Type::name))
      hosts.insert({name, {address, gid}});
  };
  for (const Json& endpoint : status.at("endpoints")) {
    const Json& port = port_named(status, endpoint.at("port"));
    if (port.at("state") != "active") continue;
    for (const Json& own : endpoint.at("addresses")) add(own, gid_of(port, "gid"));
  }
  const auto listed = client.ask({{"command", "cache_list"}}, [&](const Json& entry) {
    if (entry.at("type") == "address") add(entry, gid_of(entry, "gid"));
  });
  if (!listed) return tl::unexpected(listed.error());
  std::vector<HostEntry> entries;
  entries.reserve(hosts.size());
  for (const auto& [name, entry] : hosts) entries.push_back(entry);
  return hosts_file_text(entries);
}

// The file has no place for a partition or a constraint: it holds the plain paths of the default partition,
// between base LIDs.
OrStop<std::string> export_routes(ControlClient& client, const Json& status) {
  std::map<std::string, PortRoutes> ports;
  std::map<std::string, uint8_t> lmcs;
  for (const Json& port : status.at("ports")) {
    if (!port.at("infiniband") || port.at("state") != "active") continue;
    const std::string name = text_of(port, "port");
    ports[name] = {gid_of(port, "gid").guid, Lid{port.at("lid").get<uint16_t>()},
                   static_cast<uint8_t>(std::stoul(name.substr(name.rfind('/') + 1)))};
    lmcs[name] = port.at("lmc");
  }
  const auto listed = client.ask({{"command", "cache_list"}}, [&](const Json& entry) {
    const auto port = ports.find(text_of(entry, "port"));
    if (entry.at("type") != "path" || port == ports.end()) return;
    if (text_of(entry, "partition") != kDefaultPKey.to_string() || !text_of(entry, "constraints").empty())
      return;
    if (entry.at("suspect") || entry.at("origin") == "group") return;
    const Json& path = entry.at("path");
    const auto mtu = path.at("mtu").is_null() ? std::nullopt : Mtu::from_bytes(path["mtu"]);
    const Lid lid{path.at("dlid").get<uint16_t>()};
    if (!mtu || lid != lid.base(lmcs[port->first]) || path.at("slid") != port->second.lid.value) return;
    port->second.routes.push_back(
        {gid_of(path, "dgid").guid, lid, path.at("sl"), *mtu, Rate{path.at("rate_code").get<uint8_t>()}});
  });
  if (!listed) return tl::unexpected(listed.error());
  std::vector<PortRoutes> blocks;
  for (auto& [name, port] : ports) {
    std::ranges::sort(port.routes, {}, &RouteEntry::lid);
    blocks.push_back(std::move(port));
  }
  return route_file_text(blocks);
}

OrStop<Exit> run_export(const std::string& what, const Globals& globals) {
  if (what != "hosts" && what != "routes") return stop(Exit::usage, "export either hosts or routes");
  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());
  const OrStop<Json> status = client->ask({{"command", "status"}});
  if (!status) return tl::unexpected(status.error());
  const OrStop<std::string> text = (what == "hosts" ? export_hosts : export_routes)(*client, *status);
  if (!text) return tl::unexpected(text.error());
  if (globals.json) {
    print_json({{"text", *text}});
  } else {
    fmt::print("{}", *text);
  }
  return Exit::ok;
}

}  // namespace

void add_export_command(Command& cache) {
  Command command = cache.add("export", "Print the cache as a file for the preload options",
                              "acmctl cache export hosts > /etc/rdma/ibacm_hosts.data\n"
                              "acmctl cache export routes > /etc/rdma/ibacm_route.data");
  command.describe(
      "The hosts file is for 'addr_preload acm_hosts', on any host. The route file is\n"
      "for 'route_preload opensm_full_v1', on this host, for as long as no LID changes.");
  const auto what = std::make_shared<std::string>();
  command.operand("KIND", *what, "hosts or routes");
  command.on_run([what](const Globals& globals) { return run_export(*what, globals); });
}

}  // namespace acmd
