#include "tests/map/rig/survey_link.h"

#include <algorithm>

namespace acmd::sim {
namespace {

constexpr uint16_t kSpineLid = 0xB000;
constexpr uint64_t kSwitchGuids = 0x5117'0000'0000'0000;
constexpr SmPort kManagementPort{SmPort::kActive};

Lid leaf_lid(size_t leaf) { return {static_cast<uint16_t>(kSpineLid + 1 + leaf)}; }

}  // namespace

void SurveyLink::send(const PortInfo& believed, Bytes message, Duration /*timeout*/) {
  Sa& sa = cluster_.sa();
  Wire& wire = cluster_.subnet().wire;
  if (sa.out() || !port_.info.active() || believed.sm_lid != sa.lid() ||
      wire.chance(sa.behaviour.faults.loss))
    return;
  const SaMessage request = SaMessage::parse(message).value();
  const bool for_paths = request.header.attribute == SaAttribute::path_record;
  if (!for_paths) sweep_if_changed();
  const SaAnswer answer = for_paths
                              ? paths(PathQuery::of(PathRecord::load(request.payload), request.header.mask))
                              : view_.answer(request);
  wire.after(cost_of(answer) + sa.behaviour.reply_delay,
             [this, sender = sa.lid(), reply = encode_answer(request.header, answer)] {
               if (receiver) receiver(reply, sender);
             });
}

SaAnswer SurveyLink::paths(const PathQuery& query) const {
  Subnet& subnet = cluster_.subnet();
  SaAnswer table{.stride = PathRecord::kSize};
  const auto add = [&](std::optional<PathRecord> path) {
    if (path && tamper) tamper(*path);
    if (path) path->store(table.add());
  };
  const Port* const from = subnet.end_of(query.sgid, query.slid);
  if (query.dgid) {
    add(subnet.path(query));
  } else if (from != nullptr) {
    for (const Port& to : subnet.ports()) {
      PathQuery one = query;
      for (unsigned i = 0; i < 1U << to.info.lmc; ++i) {
        one.dlid = {static_cast<uint16_t>(to.info.lid.value + i)};
        add(subnet.path(*from, to, one));
      }
    }
  }
  return table;
}

void SurveyLink::add_leaf(size_t leaf) {
  const auto spine_port = static_cast<uint8_t>(leaf + 1);
  const Link trunk = Link::of(Rate::from_mbps(400'000).value());
  SmNode& spine = view_.nodes[{kSpineLid}];
  if (leaf == 0) spine = {.guid = {kSwitchGuids}, .is_switch = true, .ports = {kManagementPort}};
  spine.ports.push_back({SmPort::kActive, trunk, leaf_lid(leaf), 1});
  view_.nodes[leaf_lid(leaf)] = {
      .guid = {kSwitchGuids + spine_port},
      .is_switch = true,
      .ports = {kManagementPort, {SmPort::kActive, trunk, {kSpineLid}, spine_port}}};
}

void SurveyLink::sweep_if_changed() {
  Subnet& subnet = cluster_.subnet();
  std::vector<uint64_t> fabric{cluster_.sa().lid().value};
  for (const Port& port : subnet.ports()) {
    const PortInfo& info = port.info;
    fabric.insert(fabric.end(), {subnet.port_at(info.lid) == &port, info.gid.guid.value, info.lid.value,
                                 info.rate.code, info.mtu.code, port.bottleneck.value_or(Rate{}).code});
    for (const PKey pkey : info.pkeys) fabric.push_back(pkey.value);
  }
  if (sweeping) view_.activity += 100;
  if (fabric == fabric_seen_ && subnet.qos == qos_seen_) return;
  fabric_seen_ = std::move(fabric);
  qos_seen_ = subnet.qos;

  // No trunk is slow, so it does not matter which one a route takes.
  view_ = {.route = [](Lid, Lid) -> uint8_t { return 1; },
           .sm_guid = {cluster_.sa().lid().value},
           .activity = view_.activity + static_cast<uint32_t>(8 * subnet.ports().size()),
           .qos = subnet.qos.has_value()};
  for (const Port& port : subnet.ports()) {
    if (port.index % kPortsOfLeaf == 0) add_leaf(port.index / kPortsOfLeaf);
    const Lid leaf = leaf_lid(port.index / kPortsOfLeaf);
    std::vector<SmPort>& leaf_ports = view_.nodes[leaf].ports;
    const auto number = static_cast<uint8_t>(leaf_ports.size());
    leaf_ports.emplace_back();
    const PortInfo& info = port.info;
    if (subnet.port_at(info.lid) != &port) continue;
    leaf_ports.back() = {SmPort::kActive, Link::of(port.bottleneck.value_or(info.rate)), info.lid, 1};
    view_.nodes[info.lid] = {.guid = info.gid.guid,
                             .lmc = info.lmc,
                             .description = port.description,
                             .ports = {{}, {SmPort::kActive, Link::of(info.rate, info.mtu), leaf, number}},
                             .pkeys = info.pkeys};
  }
  // One leaf needs no spine, and then no route is ever asked for.
  if (subnet.ports().size() <= kPortsOfLeaf) {
    view_.nodes.erase({kSpineLid});
    view_.nodes[leaf_lid(0)].ports[1] = {};
  }
}

std::string SurveyLink::policy_text() const {
  std::string text = "qos-match-rules\n";
  for (const QosRule& rule : cluster_.subnet().qos.value_or(std::vector<QosRule>{})) {
    text += fmt::format("qos-match-rule\nqos-level-name: sl{}\n", rule.sl);
    if (rule.service_ids)
      text += fmt::format("service-id: {}-{}\n", rule.service_ids->first, rule.service_ids->last);
    if (rule.qos_class) text += fmt::format("qos-class: {}\n", *rule.qos_class);
    text += "end-qos-match-rule\n";
  }
  return text + "end-qos-match-rules\n";
}

}  // namespace acmd::sim
