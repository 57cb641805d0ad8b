#include "server/mcast/mcast_report.h"

#include <nlohmann/json.hpp>

#include "control/records.h"
#include "host/resolver.h"
#include "mcast/memberships.h"
#include "server/mcast/mcast_service.h"

namespace acmd {
namespace {

Json bit_names(JoinState state) {
  Json list = Json::array();
  for (size_t i = 0; i < JoinState::kBits; ++i) {
    if (state.contains(JoinState::bit(i))) list.push_back(JoinState::kNames[i]);
  }
  return list;
}

std::string_view selector_name(Selector selector) {
  constexpr auto kNames = std::to_array<std::string_view>({"greater_than", "less_than", "exactly", "best"});
  return kNames[static_cast<size_t>(selector)];
}

Json group_record_json(const MemberRecord& record) {
  Json json = Json::object();
  json["mlid"] = record.mlid.value;
  json["pkey"] = record.pkey.to_string();
  json["qkey"] = fmt::format("{:#010x}", record.qkey);
  json["mtu"] = json_of(record.mtu.value);
  json["mtu_selector"] = selector_name(record.mtu.selector);
  json["rate_gbps"] = json_of(record.rate.value);
  json["rate_code"] = record.rate.value.code;
  json["rate_selector"] = selector_name(record.rate.selector);
  json["lifetime_code"] = record.lifetime.value.code;
  json["sl"] = record.sl;
  json["tclass"] = record.tclass;
  json["flow_label"] = record.flow_label;
  json["hop_limit"] = record.hop_limit;
  json["scope"] = record.scope;
  json["proxy_join"] = record.proxy_join;
  return json;
}

Json member_json(const MemberView& member) {
  Json json = Json::object();
  json["daemon"] = member.daemon;
  json["pid"] = member.daemon ? static_cast<uint32_t>(::getpid()) : member.identity.pid;
  json["uid"] = member.daemon ? ::geteuid() : member.identity.uid;
  json["port_gid"] = member.port_gid.to_string();
  json["join_state"] = bit_names(member.join_state);
  json["pending"] = member.pending;
  return json;
}

Json group_json(const PortId& port, const GroupView& group) {
  Json json = Json::object();
  json["port"] = port.to_string();
  json["mgid"] = group.mgid.to_string();
  json["state"] = name_of(group.state);
  json["join_state"] = bit_names(group.join_state);
  json["in_flight"] = bit_names(group.in_flight);
  json["record"] = group.record ? group_record_json(*group.record) : Json();
  for (size_t i = 0; i < JoinState::kBits; ++i)
    json["holders"][std::string{JoinState::kNames[i]}] = group.holders[i];
  Json& members = json["members"] = Json::array();
  for (const MemberView& member : group.members) members.push_back(member_json(member));
  return json;
}

}  // namespace

size_t count_groups(Resolver& resolver) {
  size_t count = 0;
  for (const PortView& view : resolver.ports()) {
    if (const Memberships* groups = resolver.memberships(view.info.id)) count += groups->size();
  }
  return count;
}

void list_groups(Resolver& resolver, ControlCall& call) {
  if (!call.arguments_ok()) return;
  // Ports and groups may come and go between the steps, so each step looks its group up afresh.
  call.produce(
      [&resolver, &call, ports = resolver.ports(), index = size_t{0}, mgid = std::optional<Gid>{}]() mutable {
        if (index == ports.size()) {
          call.finish(Json::object());
          return true;
        }
        const PortId& port = ports[index].info.id;
        const Memberships* groups = resolver.memberships(port);
        mgid = groups != nullptr ? groups->next_mgid(mgid) : std::nullopt;
        if (!mgid) {
          ++index;
          return true;
        }
        for (GroupView& group : groups->view(*mgid)) {
          // A user sees the daemon's groups and their own, and none of the other members.
          std::erase_if(group.members, [&call](const MemberView& member) {
            return !member.daemon && !call.may_see(Requester::user(member.identity.uid));
          });
          if (call.privileged() || !group.members.empty()) call.item(group_json(port, group));
        }
        return true;
      });
}

void add_mcast_metrics(Resolver& resolver, const McastService& service, MetricsPage& page) {
  page.gauge({"mcast_members", "Connections to the multicast socket."},
             static_cast<double>(service.connections()));
  page.drops(service.drops());
  for (const PortView& view : resolver.ports()) {
    const Memberships* groups = resolver.memberships(view.info.id);
    if (groups == nullptr) continue;
    const std::string port = view.info.id.to_string();
    page.gauge({"mcast_groups", "Multicast groups, the daemon's own included."},
               static_cast<double>(groups->size()), {{"port", port}});
    groups->counts().for_each([&](std::string_view event, uint64_t count) {
      page.counter({"mcast_events_total", "Local answers, requests to the SA, and moved or lost groups."},
                   count, {{"port", port}, {"event", event}});
    });
  }
}

}  // namespace acmd
