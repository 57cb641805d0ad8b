#include "tool/listing.h"

#include "tool/machines.h"

namespace lab {
namespace {

const char* state_of(const Port& port) {
  constexpr const char* kStates[] = {"down", "down", "init", "armed", "active"};
  if (port.device.state == Device::State::working) return kStates[std::min<size_t>(port.info.state, 4)];
  return port.device.state == Device::State::failed ? "failed" : "absent";
}

std::string rate_of(const Port& port) { return port.cable ? port.cable->rate().text() : ""; }

}  // namespace

std::string hosts_json(const std::vector<const Host*>& hosts, const Datagrams& datagrams) {
  JsonList list;
  for (const Host* host : hosts) {
    JsonList ports;
    for (const Port* port : host->ports()) {
      const PortInfo& info = port->info;
      JsonList pkeys, groups;
      for (const auto& [group, join_state, attached] : datagrams.memberships(*port)) {
        groups.add(R"({{"mgid": "{}", "mlid": {}, "join_state": {}, "attached": {}}})", gid_text(group.mgid),
                   group.mlid, join_state, attached);
      }
      for (const uint16_t pkey : info.pkeys) {
        if (pkey & ~kFullMember) pkeys.add("{}", pkey);
      }
      ports.add(
          R"({{"name": "{}", "device": "{}", "number": {}, "node_guid": "{:#018x}", "guid": "{:#018x}", )"
          R"("gid": "{}", "lid": {}, "lmc": {}, "sm_lid": {}, "state": "{}", "link_layer": "{}", )"
          R"("rate": "{}", "pkeys": [{}], "groups": [{}]}})",
          port->name(), port->device.info.name, port->number, port->device.info.guid, info.guid,
          gid_text(info.gid()), info.lid, info.lmc, info.sm_lid, state_of(*port),
          info.ethernet ? "ethernet" : "infiniband", rate_of(*port), pkeys.text, groups.text);
    }
    list.add(R"({{"name": "{}", "ipv4": "{}", "ipv6": "{}", "ports": [{}]}})", host->name, ipv4_of(*host),
             ipv6_of(*host), ports.text);
  }
  return "[" + list.text + "]\n";
}

std::string hosts_table(const std::vector<const Host*>& hosts) {
  using Row = std::array<std::string, 10>;
  std::vector<Row> rows{{"HOST", "DEVICE", "PORT", "STATE", "RATE", "LID", "GUID", "GID", "IPV4", "IPV6"}};
  for (const Host* host : hosts) {
    for (const Port* port : host->ports()) {
      const bool main = port == &host->main_port();
      rows.push_back({host->name, port->device.info.name, std::to_string(port->number), state_of(*port),
                      port->info.ethernet ? "Ethernet" : rate_of(*port), std::to_string(port->info.lid),
                      fmt::format("{:#018x}", port->info.guid), gid_text(port->info.gid()),
                      main ? ipv4_of(*host) : "", main ? ipv6_of(*host) : ""});
    }
  }
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:{}}", row[i].empty() ? "-" : row[i], widths[i] + 2);
    text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n");
  }
  return text;
}

}  // namespace lab
