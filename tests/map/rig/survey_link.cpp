#include "tests/map/rig/survey_link.h"

#include <algorithm>

namespace acmd::sim {
namespace {

constexpr uint16_t kSpineLid = 0xB000;
constexpr uint16_t kSmInfoAttribute = 0x18;
constexpr uint16_t kPortInfoAttribute = 0x12;
constexpr uint16_t kLinkAttribute = 0x20;

uint16_t leaf_lid(size_t leaf) { return static_cast<uint16_t>(kSpineLid + 1 + leaf); }
uint8_t number_on_leaf(const Port& port) {
  return static_cast<uint8_t>(1 + port.index % SurveyLink::kPortsOfLeaf);
}
bool is_physical(const Port& port, const Subnet& subnet) { return subnet.port_at(port.info.lid) == &port; }

}  // namespace

void SurveyLink::send(const PortInfo& believed, Bytes message, Duration /*timeout*/) {
  Sa& sa = cluster_.sa();
  Wire& wire = cluster_.subnet().wire;
  if (sa.out() || !port_.info.active() || believed.sm_lid != sa.lid() ||
      wire.chance(sa.behaviour.faults.loss))
    return;
  const SaMessage request = SaMessage::parse(message).value();
  const std::optional<Table> table = answer(request);
  const bool is_table = request.header.method == SaMethod::get_table;
  const size_t records = table ? table->bytes.size() / table->stride : 0;
  const Duration cost = Duration{1s} / sa.behaviour.requests_per_second + sa.behaviour.record_cost * records;
  busy_time += cost;
  auto reply = SaMessage::encode({.method = response_to(request.header.method),
                                  .status = table ? SaStatus::ok : SaStatus::denied,
                                  .transaction = request.header.transaction,
                                  .attribute = request.header.attribute,
                                  .record_stride = is_table && records > 0 ? table->stride : 0,
                                  .rmpp = is_table},
                                 table ? Bytes{table->bytes} : Bytes{});
  wire.after(cost + sa.behaviour.reply_delay, [this, sender = sa.lid(), reply = std::move(reply)] {
    if (receiver) receiver(reply, sender);
  });
}

std::optional<SurveyLink::Table> SurveyLink::answer(const SaMessage& request) {
  Table one{72};
  switch (static_cast<uint16_t>(request.header.attribute)) {
    case UMAD_SA_ATTR_PATH_REC:
      return paths(PathQuery::of(PathRecord::load(request.payload), request.header.mask));
    case UMAD_ATTR_CLASS_PORT_INFO:
      store_be<uint32_t>(one.add(), 4, cluster_.subnet().qos ? UMAD_SA_CAP_MASK2_IS_QOS_SUP << 5 : 0);
      return one;
    case kSmInfoAttribute:
      store_be<uint64_t>(one.add(), 4, cluster_.sa().lid().value);
      store_be(one.bytes, 20, activity());
      return one;
    case kPortInfoAttribute:
      ++topologies;
      return refuses_topology ? std::nullopt : std::optional{port_records()};
    case kLinkAttribute: return link_records();
    default: return std::nullopt;
  }
}

SurveyLink::Table SurveyLink::paths(const PathQuery& query) {
  Subnet& subnet = cluster_.subnet();
  const bool row = static_cast<bool>(query.sgid);
  ++(row ? rows : columns);
  Table table{PathRecord::kSize};
  const Port* const fixed =
      row ? subnet.end_of(query.sgid, query.slid) : subnet.end_of(query.dgid, query.dlid);
  if (fixed == nullptr) return table;
  for (const Port& other : subnet.ports()) {
    const auto best = row ? subnet.path(*fixed, other, query) : subnet.path(other, *fixed, query);
    const unsigned lids = row ? std::min<unsigned>(1U << other.info.lmc, query.path_count) : 1;
    for (unsigned i = 0; best && i < lids; ++i) {
      PathRecord path = *best;
      path.dlid.value = static_cast<uint16_t>(path.dlid.value + i);
      if (tamper) tamper(path);
      path.store(table.add());
    }
  }
  return table;
}

uint8_t SurveyLink::trunk_of(size_t leaf) const {
  const auto& ports = cluster_.subnet().ports();
  const std::optional<Rate> first = ports[leaf * kPortsOfLeaf].bottleneck;
  for (size_t i = leaf * kPortsOfLeaf; i < std::min((leaf + 1) * kPortsOfLeaf, ports.size()); ++i) {
    if (ports[i].bottleneck != first) return 0;
  }
  return first.value_or(Rate{}).code;
}

// Each field of a link that bears on paths goes where PortInfo has one that does.
SurveyLink::Table SurveyLink::port_records() const {
  Table table{72};
  const auto add = [&table](uint16_t lid, uint8_t number, uint8_t width, uint8_t mtu = 0, uint8_t lmc = 0) {
    const MutableBytes record = table.add();
    store_be(record, 0, lid);
    record[2] = number;
    record[4 + 31] = width;
    record[4 + 34] = lmc;
    record[4 + 41] = mtu;
  };
  add(kSpineLid, 0, 0);
  for (const Port& port : cluster_.subnet().ports()) {
    const size_t leaf = port.index / kPortsOfLeaf;
    const uint8_t trunk = trunk_of(leaf);
    if (port.index % kPortsOfLeaf == 0) {
      add(leaf_lid(leaf), 0, 0);
      add(leaf_lid(leaf), kPortsOfLeaf + 1, trunk);
    }
    if (!is_physical(port, cluster_.subnet())) continue;
    add(port.info.lid.value, 1, port.info.rate.code, port.info.mtu.code, port.info.lmc);
    add(leaf_lid(leaf), number_on_leaf(port), trunk != 0 ? 0 : port.bottleneck.value_or(Rate{}).code);
  }
  return table;
}

SurveyLink::Table SurveyLink::link_records() const {
  Table table{8};
  const auto add = [&table](uint16_t from, uint8_t from_port, uint8_t to_port, uint16_t to) {
    store_be(table.add(), 0,
             uint64_t{from} << 48 | uint64_t{from_port} << 40 | uint64_t{to_port} << 32 | uint64_t{to} << 16);
  };
  for (const Port& port : cluster_.subnet().ports()) {
    const uint16_t leaf = leaf_lid(port.index / kPortsOfLeaf);
    if (port.index % kPortsOfLeaf == 0) add(kSpineLid, 1, kPortsOfLeaf + 1, leaf);
    if (is_physical(port, cluster_.subnet())) add(port.info.lid.value, 1, number_on_leaf(port), leaf);
  }
  return table;
}

// The SM has swept if anything is not as it was.
uint32_t SurveyLink::activity() {
  std::string fabric = policy_text();
  for (const Port& port : cluster_.subnet().ports()) {
    const PortInfo& info = port.info;
    fmt::format_to(std::back_inserter(fabric), "{} {} {} {} {} {}", info.active(), info.gid.guid.value,
                   info.lid.value, info.rate.code, info.mtu.code, port.bottleneck.value_or(Rate{}).code);
    for (const PKey pkey : info.pkeys) fabric += std::to_string(pkey.value);
  }
  if (std::exchange(fabric_seen_, fabric) != fabric)
    activity_ += static_cast<uint32_t>(8 * cluster_.subnet().ports().size());
  return activity_;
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
