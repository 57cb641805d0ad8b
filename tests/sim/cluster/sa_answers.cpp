// What the simulated SA answers. It reads and writes the records by their offsets in the specification, so
// that a mistake in the product's codecs does not cancel out.
#include <algorithm>

#include "tests/sim/cluster/sa.h"

namespace acmd::sim {
namespace {

constexpr size_t kMemberSize = 52;
constexpr size_t kMemberPortGid = 16;
constexpr size_t kMemberState = 48;

PathQuery query_of(const SaMessage& request) {
  return PathQuery::of(PathRecord::load(request.payload), request.header.mask);
}

void append(std::vector<uint8_t>& table, const PathRecord& path) {
  table.resize(table.size() + PathRecord::kSize);
  path.store(std::span{table}.last(PathRecord::kSize));
}

// Under an LMC, first the paths that share neither LID, then the others.
std::vector<PathRecord> lid_pairs(const PathRecord& best, uint8_t lmc) {
  const unsigned lids = 1U << lmc;
  std::vector<PathRecord> paths;
  for (unsigned i = 0; i < lids * lids; ++i) {
    PathRecord& path = paths.emplace_back(best);
    path.slid.value = static_cast<uint16_t>(best.slid.base(lmc).value + i % lids);
    path.dlid.value = static_cast<uint16_t>(best.dlid.base(lmc).value + (i + i / lids) % lids);
    path.preference = i < lids ? 0 : 2;
  }
  return paths;
}

PathQuery multipath_wishes(Bytes record, uint64_t mask) {
  const auto named = [mask](uint64_t bits) { return (mask & bits) == bits; };
  PathQuery query;
  PathConstraints& wish = query.constraints;
  if (named(1U << 7)) query.pkey = {load_be<uint16_t>(record, 6)};
  if (named(1U << 8)) wish.qos_class = load_be<uint16_t>(record, 8) >> 4;
  if (named(1U << 9)) wish.sl = record[9] & 0xF;
  if (named(3U << 10)) wish.mtu = Selected<Mtu>::from_byte(record[10]);
  if (named(3U << 12)) wish.rate = Selected<Rate>::from_byte(record[11]);
  if (named(3U << 14)) wish.lifetime = Selected<Lifetime>::from_byte(record[12]);
  if (named(1U << 16 | 1U << 21)) {
    wish.service_id = uint64_t{record[13]} << 56 | load_be<uint64_t>(record, 16) << 8 >> 8;
  }
  return query;
}

}  // namespace

Ask Sa::kind_of(const SaMessage& request) {
  const SaMethod method = request.header.method;
  switch (request.header.attribute) {
    case SaAttribute::path_record: {
      if (method == SaMethod::get) return Ask::path;
      const PathQuery query = query_of(request);
      return query.dgid || query.dlid ? Ask::pair_table : Ask::table;
    }
    case SaAttribute::multipath_record: return method == SaMethod::get_multi ? Ask::multipath : Ask::other;
    case SaAttribute::member_record:
      return method == SaMethod::set ? Ask::join : method == SaMethod::remove ? Ask::leave : Ask::other;
    case SaAttribute::class_port_info: return Ask::features;
    case SaAttribute::inform_info: return Ask::subscribe;
    case SaAttribute::node_record: return Ask::nodes;
    case SaAttribute::notice: break;
  }
  return Ask::other;
}

std::vector<uint8_t> Sa::encode(const SaHeader& request, const Reply& reply) {
  const bool is_table = reply.stride != 0;
  const bool multi = request.attribute == SaAttribute::multipath_record;
  return SaMessage::encode({.method = response_to(request.method),
                            .status = reply.status,
                            .transaction = request.transaction,
                            .attribute = multi ? SaAttribute::path_record : request.attribute,
                            .mask = request.mask,
                            .record_stride = reply.payload.empty() ? 0 : reply.stride,
                            .rmpp = is_table},
                           reply.payload);
}

std::optional<Sa::Reply> Sa::answer(Port& from, const SaMessage& request) {
  switch (kind_of(request)) {
    case Ask::path: return one_path(query_of(request));
    case Ask::table: return all_paths(query_of(request));
    case Ask::pair_table: {
      const PathQuery query = query_of(request);
      Reply reply{.stride = PathRecord::kSize};
      if (const auto best = subnet_.path(query)) {
        auto paths = lid_pairs(*best, from.info.lmc);
        if (query.path_count != 0 && paths.size() > query.path_count) paths.resize(query.path_count);
        for (const PathRecord& path : paths) append(reply.payload, path);
      }
      return reply;
    }
    case Ask::multipath: return multipath(request);
    case Ask::join: return join(from, request.payload.first(kMemberSize));
    case Ask::leave: return leave(from, request.payload.first(kMemberSize));
    case Ask::features: return features();
    case Ask::subscribe: return subscribe(from, request.payload);
    case Ask::nodes: return nodes(request);
    case Ask::other: break;
  }
  return Reply{SaStatus::attribute_unsupported};
}

// pr_rcv_get_path_parms() logs these for each pair of ports, also within a table. It is not reached for ports
// that share no partition at all, nor for a GID or LID that nobody has.
void Sa::log_errors(const SaMessage& request, std::vector<SaError>& log) const {
  const PathQuery query = query_of(request);
  const Port* const from = subnet_.end_of(query.sgid, query.slid);
  PathQuery any_sl = query;
  any_sl.constraints.sl.reset();
  const auto look_at = [&](const Port& to) {
    if (from == nullptr || !subnet_.path(*from, to, {})) return;
    if (!subnet_.path(*from, to, {.pkey = query.pkey})) {
      log.push_back({SaError::Code::pkey_not_shared, to.info.gid, query.pkey.full()});
    } else if (query.constraints.sl && subnet_.path(*from, to, any_sl) && !subnet_.path(*from, to, query)) {
      log.push_back({SaError::Code::sl_against_policy, to.info.gid, query.pkey.full()});
    }
  };
  if (!query.dgid && !query.dlid) {
    if (behaviour.tables != Tables::refused) std::ranges::for_each(subnet_.ports(), look_at);
  } else if (const Port* const to = subnet_.end_of(query.dgid, query.dlid)) {
    look_at(*to);
  }
}

Sa::Reply Sa::one_path(const PathQuery& query) const {
  if (behaviour.path_status != SaStatus::ok) return {behaviour.path_status};
  const auto path = subnet_.path(query);
  if (!path) return {SaStatus::no_records};
  Reply reply;
  append(reply.payload, *path);
  return reply;
}

std::optional<Sa::Reply> Sa::all_paths(const PathQuery& query) const {
  if (behaviour.tables == Tables::ignored) return std::nullopt;
  if (behaviour.tables == Tables::refused) return Reply{SaStatus::no_resources};
  const Port* from = subnet_.end_of(query.sgid, query.slid);
  if (from == nullptr) return Reply{SaStatus::invalid_gid};

  Reply reply{.stride = PathRecord::kSize};
  for (const Port& to : subnet_.ports()) {
    if (const auto path = subnet_.path(*from, to, query)) append(reply.payload, *path);
  }
  const size_t half = reply.payload.size() / PathRecord::kSize / 2 * PathRecord::kSize;
  if (behaviour.tables == Tables::cut_between_records) reply.payload.resize(half);
  if (behaviour.tables == Tables::cut_in_a_record) reply.payload.resize(half + 8);
  return reply;
}

Sa::Reply Sa::multipath(const SaMessage& request) const {
  if (!behaviour.multipath) return {SaStatus::method_unsupported};
  const Bytes record = request.payload;
  const size_t sources = record[15];
  const size_t destinations = record[16];
  if (!request.header.rmpp || record.size() < 24 + (sources + destinations) * Gid::kSize) {
    return {SaStatus::request_invalid};
  }

  PathQuery query = multipath_wishes(record, request.header.mask);
  std::vector<std::vector<PathRecord>> pairs;
  for (size_t i = 0; i < sources * destinations; ++i) {
    query.sgid = Gid::load(record, 24 + i / destinations * Gid::kSize);
    query.dgid = Gid::load(record, 24 + (sources + i % destinations) * Gid::kSize);
    if (const auto best = subnet_.path(query)) {
      pairs.push_back(lid_pairs(*best, subnet_.port_with(query.sgid)->info.lmc));
    }
  }
  Reply reply{.stride = PathRecord::kSize};
  const size_t count = pairs.empty() ? 0 : std::min<size_t>(record[5] & 0x7F, pairs.size() * pairs[0].size());
  for (size_t i = 0; i < count; ++i) append(reply.payload, pairs[i % pairs.size()][i / pairs.size()]);
  return reply;
}

Sa::Reply Sa::join(const Port& from, Bytes record) {
  if (behaviour.join_status != SaStatus::ok) return {behaviour.join_status};
  const Gid mgid = Gid::load(record);
  const auto known = subnet_.groups.find(mgid);
  const Bytes terms = known == subnet_.groups.end() ? record : Bytes{known->second.record};
  const bool port_can = from.info.pkey_index({load_be<uint16_t>(terms, 40)}) &&
                        (terms[38] & 0x3F) <= from.info.mtu.code &&
                        Selected<Rate>::from_byte(terms[42]).value.mbps() <= from.info.rate.mbps();
  const auto state = static_cast<uint8_t>(record[kMemberState] & 0xF);
  if (!port_can || state == 0 || Gid::load(record, kMemberPortGid) != from.info.gid) {
    return {SaStatus::request_invalid};
  }

  Group& group = subnet_.groups[mgid];
  if (!group.mlid) {
    group.mlid = {static_cast<uint16_t>(0xC001 + mlids_given_++ % 0x3000)};
    group.record.assign(record.begin(), record.end());
    store_be(group.record, 36, group.mlid.value);
    group.record[43] = Selected<Lifetime>::exactly(subnet_.lifetime).byte();
  }
  subnet_.set_join_state(mgid, from, state | (group.has(from) ? group.join_states[from.index] : 0));
  Reply reply{.payload = group.record};
  from.info.gid.store(reply.payload, kMemberPortGid);
  reply.payload[kMemberState] = (record[kMemberState] & 0xF0) | group.join_states[from.index];
  return reply;
}

Sa::Reply Sa::leave(const Port& from, Bytes record) {
  const auto found = subnet_.groups.find(Gid::load(record));
  const uint8_t held =
      found != subnet_.groups.end() && found->second.has(from) ? found->second.join_states[from.index] : 0;
  if ((held & record[kMemberState]) == 0 || Gid::load(record, kMemberPortGid) != from.info.gid) {
    return {SaStatus::request_invalid};
  }
  subnet_.set_join_state(found->first, from, static_cast<uint8_t>(held & ~record[kMemberState]));
  return {.payload = {record.begin(), record.end()}};
}

Sa::Reply Sa::features() const {
  Reply reply{.payload = std::vector<uint8_t>(SaFeatures::kSize)};
  store_be<uint16_t>(reply.payload, 0, 0x0102);
  store_be<uint16_t>(reply.payload, 2, behaviour.multipath ? UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP : 0);
  store_be<uint32_t>(reply.payload, 4, (subnet_.qos ? UMAD_SA_CAP_MASK2_IS_QOS_SUP << 5 : 0) | 18);
  return reply;
}

Sa::Reply Sa::subscribe(const Port& from, Bytes record) {
  const std::pair subscription{from.index, GidTrap{load_be<uint16_t>(record, 26)}};
  if (record[23] != 0) {
    subscriptions_.insert(subscription);
  } else if (subscriptions_.erase(subscription) == 0) {
    return {SaStatus::request_invalid};
  }
  return {.payload = {record.begin(), record.end()}};
}

Sa::Reply Sa::nodes(const SaMessage& request) const {
  const bool one = request.header.method == SaMethod::get;
  Reply reply{.stride = 112};
  for (const Port& port : subnet_.ports()) {
    if (!port.info.active() || (one && port.info.gid.guid.value != load_be<uint64_t>(request.payload, 24)))
      continue;
    reply.payload.resize(reply.payload.size() + reply.stride);
    const auto record = std::span{reply.payload}.last(reply.stride);
    store_be(record, 0, port.info.lid.value);
    record[6] = 1;  // A channel adapter.
    store_be(record, 16, port.info.device_guid.value);
    store_be(record, 24, port.info.gid.guid.value);
    record[40] = port.info.id.number;
    std::ranges::copy(port.description.substr(0, 64), record.begin() + 44);
  }
  if (one) return reply.payload.empty() ? Reply{SaStatus::no_records} : Reply{.payload = reply.payload};
  return reply;
}

}  // namespace acmd::sim
