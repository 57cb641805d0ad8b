#include "tests/fuzz/targets/scripted_sa.h"

#include "ib/member.h"
#include "ib/path.h"
#include "ib/sa_records.h"

namespace acmd::fuzz {
namespace {

constexpr size_t kMaxOpenRequests = 64;
constexpr size_t kNodeRecordStride = 112;

PathRecord path_to(uint8_t host, PathRecord path) {
  path.sgid = gid_of_host(0);
  path.slid = lid_of_host(0);
  path.dgid = gid_of_host(host);
  path.dlid = lid_of_host(host);
  if (!path.pkey) path.pkey = kDefaultPKey;
  path.reversible = true;
  path.mtu = Selected<Mtu>::exactly({4});
  path.rate = Selected<Rate>::exactly({7});
  path.lifetime = Selected<Lifetime>::exactly({18});
  return path;
}

void store_node_record(uint8_t host, MutableBytes bytes) {
  const std::string description = fmt::format("node{} HCA-1", host);
  store_be(bytes, 0, lid_of_host(host).value);
  store_be(bytes, 24, gid_of_host(host).guid.value);
  bytes[40] = 1;
  std::ranges::copy(description, bytes.subspan(44).begin());
}

std::vector<uint8_t> table_for(const SaMessage& request, SaHeader& header, Script& script) {
  const bool nodes = header.attribute == SaAttribute::node_record;
  const PathRecord asked =
      header.attribute == SaAttribute::path_record ? PathRecord::load(request.payload) : PathRecord{};
  header.rmpp = true;
  header.record_stride = nodes ? kNodeRecordStride : PathRecord::kSize;
  const size_t count = script.pick<size_t>({4, 1, 0, 256});
  std::vector<uint8_t> table(count * header.record_stride);
  for (size_t i = 0; i < count; ++i) {
    const MutableBytes record = MutableBytes{table}.subspan(i * header.record_stride);
    const auto host = static_cast<uint8_t>(i + 1);
    nodes ? store_node_record(host, record) : path_to(host, asked).store(record);
  }
  return table;
}

std::vector<uint8_t> record_for(const SaMessage& request, Script& script) {
  std::vector<uint8_t> payload = exact_copy(request.payload);
  if (request.header.attribute == SaAttribute::class_port_info) {
    store_bytes(payload, 2, script.take(6));  // The capabilities.
  } else if (request.header.attribute == SaAttribute::path_record) {
    const PathRecord asked = PathRecord::load(payload);
    path_to(static_cast<uint8_t>(asked.dgid ? asked.dgid.guid.value : asked.dlid.value - 2U), asked)
        .store(payload);
  } else if (request.header.attribute == SaAttribute::member_record) {
    MemberRecord group = MemberRecord::load(payload);
    if (!group.mgid) group.mgid = {0xFF15000000000000, Guid{script.below(4)}};
    if (!group.pkey) group.pkey = kDefaultPKey;
    group.mlid = {static_cast<uint16_t>(0xC000 + script.below(2))};
    group.store(payload);
  }
  return payload;
}

}  // namespace

PortInfo own_port() {
  return {.id = {"mlx5_0", 1},
          .device_guid = Guid{1},
          .state = PortState::active,
          .gid = gid_of_host(0),
          .lid = lid_of_host(0),
          .sm_lid = Lid{1},
          .mtu = Mtu{5},
          .rate = Rate{7},
          .subnet_timeout = Lifetime{18},
          .pkeys = {kDefaultPKey, PKey{0x8001}}};
}

Log checking_log(const Scheduler& scheduler) {
  Log log{scheduler, [](Severity, std::string_view line) { require_printable(line); }};
  log.set_level(2);
  return log;
}

void ScriptedSa::on_request(Bytes message) {
  const auto parsed = SaMessage::parse(message);
  require(parsed.has_value(), "what goes to the SA is well-formed");
  if (!parsed || parsed->header.is_response()) return;
  if (requests_.size() == kMaxOpenRequests) requests_.erase(requests_.begin());
  requests_.push_back(exact_copy(message));
}

std::vector<uint8_t> ScriptedSa::answer(Script& script) {
  const auto chosen = requests_.end() - 1 - script.below(requests_.size());
  const std::vector<uint8_t> bytes(chosen->begin(), chosen->end());
  if (!script.one_in(8)) requests_.erase(chosen);

  const SaMessage request = SaMessage::parse(bytes).value_or(SaMessage{});
  SaHeader header = request.header;
  header.method = response_to(header.method);
  if (script.one_in(4)) {
    header.status = script.pick({SaStatus::no_records, SaStatus::busy, SaStatus::request_invalid,
                                 SaStatus::no_resources, SaStatus::method_unsupported});
  }
  const bool table =
      request.header.method == SaMethod::get_table || request.header.method == SaMethod::get_multi;
  const std::vector<uint8_t> payload =
      table ? table_for(request, header, script) : record_for(request, script);
  return script.damaged(SaMessage::encode(header, payload));
}

std::vector<uint8_t> ScriptedSa::report(Script& script) {
  std::vector<uint8_t> notice(80);
  notice[0] = 0x80;  // A generic trap.
  store_be(notice, 4, static_cast<uint16_t>(script.pick({GidTrap::went, GidTrap::came})));
  gid_of_host(some_host(script)).store(notice, 16);
  return script.damaged(
      SaMessage::encode({.method = SaMethod::report, .attribute = SaAttribute::notice}, notice));
}

}  // namespace acmd::fuzz
