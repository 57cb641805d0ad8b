#include "tests/map/rig/publisher_rig.h"

#include <algorithm>

namespace acmd::sim {

PublisherRig::PublisherRig(const TreeShape& shape, uint64_t seed)
    : scheduler(seed),
      fabric(scheduler, shape),
      read_policy([this] { return policy_file(fabric.policy.value_or(PolicyRules{})); }),
      wire_(scheduler),
      log_(scheduler, [this](Severity, std::string_view line) { log.emplace_back(line); }) {}

void PublisherRig::start() {
  const SwitchedFabric::Host& host = fabric.hosts.front();
  publisher_.reset();
  SaClient& client = client_.emplace(scheduler, log_, static_cast<SaLink&>(*this),
                                     PortInfo{.state = PortState::active,
                                              .gid = {kPrefix, host.node.guid},
                                              .lid = host.lid,
                                              .sm_lid = host.lid,
                                              .subnet_timeout = {18},
                                              .pkeys = host.node.pkeys},
                                     SaSettings{});
  publisher_.emplace(scheduler, log_, client, store, settings,
                     publisher::Publisher::Hooks{.wall_clock = [this] { return wall_time(scheduler); },
                                                 .read_policy = [this] { return read_policy(); }});
}

void PublisherRig::sweep() {
  fabric.sweep();
  while (fabric.sweeping()) pass(10ms);
}

void PublisherRig::send(const PortInfo& /*port*/, Bytes message, Duration /*timeout*/) {
  if (ignores && ignores(SaMessage::parse(message).value().header)) return;
  queue_.emplace_back(message.begin(), message.end());
  if (queue_.size() == 1) serve(queue_.front());
}

void PublisherRig::serve(const std::vector<uint8_t>& message) {
  const SaMessage request = SaMessage::parse(message).value();
  const SaHeader& header = request.header;
  const bool needs_key = static_cast<uint16_t>(header.attribute) == UMAD_SA_ATTR_PKEY_TABLE_REC;
  const SaAnswer answer = needs_key && !settings.has_key
                              ? SaAnswer{.status = SaStatus::request_invalid, .errors = 1}
                              : fabric.sm().answer(request);
  const Duration cost = cost_of(answer);
  ++requests;
  path_tables += header.attribute == SaAttribute::path_record && header.method == SaMethod::get_table ? 1 : 0;
  errors_logged += answer.errors;
  busy_time += cost;
  longest_request = std::max(longest_request, cost);
  wire_.after(cost, [this] {
    queue_.pop_front();
    if (!queue_.empty()) serve(queue_.front());
  });
  wire_.after(cost + reply_delay + Wire::kLatency, [this, reply = encode_answer(header, answer)] {
    client_.value().receive(reply, fabric.hosts.front().lid);
  });
}

std::optional<PathRecord> PublisherRig::find(const SwitchedFabric::Host& from, const PathQuery& query) const {
  return store.find({query.sgid, from.lid, query.dgid, query.dlid, query.pkey,
                     std::ranges::count(from.node.pkeys, query.pkey.full()) > 0,
                     query.constraints.service_id});
}

PublisherRig::Census PublisherRig::census(PKey pkey, std::optional<uint64_t> service_id, size_t samples) {
  Census census;
  const size_t hosts = fabric.hosts.size();
  for (size_t i = 0; i < (samples != 0 ? samples : hosts * hosts); ++i) {
    const size_t pair = samples != 0 ? scheduler.random() % (hosts * hosts) : i;
    const SwitchedFabric::Host& from = fabric.hosts[pair / hosts];
    const SwitchedFabric::Host& to = fabric.hosts[pair % hosts];
    const PathQuery query{.sgid = {kPrefix, from.node.guid},
                          .dgid = {kPrefix, to.node.guid},
                          .pkey = pkey,
                          .constraints = {service_id}};
    const std::optional<PathRecord> truth = fabric.sm().path(query);
    const std::optional<PathRecord> said = find(from, query);
    census.paths += truth ? 1 : 0;
    census.missing += truth && !said ? 1 : 0;
    census.altered += said && truth && said != truth ? 1 : 0;
    census.wrong += said && said != truth ? 1 : 0;
  }
  return census;
}

}  // namespace acmd::sim
