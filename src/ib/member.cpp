#include "ib/member.h"

#include <algorithm>

namespace acmd {

std::optional<JoinState> JoinState::parse(std::string_view text) {
  JoinState state;
  while (true) {
    const size_t comma = text.find(',');
    const auto* name = std::ranges::find(kNames, text.substr(0, comma));
    if (name == kNames.end()) return std::nullopt;
    state |= bit(static_cast<size_t>(name - kNames.begin()));
    if (comma == std::string_view::npos) return state;
    text.remove_prefix(comma + 1);
  }
}

std::string JoinState::to_string() const {
  std::string text;
  for (size_t i = 0; i < kBits; ++i) {
    if (contains(bit(i))) text.append(text.empty() ? "" : ",").append(kNames[i]);
  }
  return text.empty() ? "none" : text;
}

MemberRecord MemberRecord::load(Bytes bytes) {
  const auto flow = load_be<uint32_t>(bytes, 44);
  return {.mgid = Gid::load(bytes, 0),
          .port_gid = Gid::load(bytes, 16),
          .qkey = load_be<uint32_t>(bytes, 32),
          .mlid = {load_be<uint16_t>(bytes, 36)},
          .mtu = Selected<Mtu>::from_byte(bytes[38]),
          .tclass = bytes[39],
          .pkey = {load_be<uint16_t>(bytes, 40)},
          .rate = Selected<Rate>::from_byte(bytes[42]),
          .lifetime = Selected<Lifetime>::from_byte(bytes[43]),
          .sl = static_cast<uint8_t>(flow >> 28),
          .flow_label = flow >> 8 & 0xFFFFF,
          .hop_limit = static_cast<uint8_t>(flow),
          .scope = static_cast<uint8_t>(bytes[48] >> 4),
          .join_state = {static_cast<uint8_t>(bytes[48] & 0xF)},
          .proxy_join = bytes[49] >> 7 != 0};
}

void MemberRecord::store(MutableBytes bytes) const {
  mgid.store(bytes, 0);
  port_gid.store(bytes, 16);
  store_be(bytes, 32, qkey);
  store_be(bytes, 36, mlid.value);
  bytes[38] = mtu.byte();
  bytes[39] = tclass;
  store_be(bytes, 40, pkey.value);
  bytes[42] = rate.byte();
  bytes[43] = lifetime.byte();
  store_be(bytes, 44, uint32_t{sl} << 28 | (flow_label & 0xFFFFF) << 8 | hop_limit);
  bytes[48] = static_cast<uint8_t>(scope << 4 | (join_state.bits & 0xF));
  bytes[49] = proxy_join ? 0x80 : 0;
  store_be(bytes, 50, uint16_t{0});
}

bool MemberRecord::meets(const MemberRecord& join, uint64_t mask) const {
  using namespace member_mask;  // NOLINT(google-build-using-namespace)
  const auto fits = [mask](uint64_t field, bool matches) { return (mask & field) != field || matches; };
  return fits(kQKey, qkey == join.qkey) && fits(kMlid, mlid == join.mlid) &&
         fits(kMtu, join.mtu.accepts(mtu.value)) && fits(kTclass, tclass == join.tclass) &&
         fits(kPKey, pkey.same_partition(join.pkey)) && fits(kRate, join.rate.accepts(rate.value)) &&
         fits(kLifetime, join.lifetime.accepts(lifetime.value)) && fits(kSl, sl == join.sl) &&
         fits(kFlowLabel, flow_label == join.flow_label) && fits(kHopLimit, hop_limit == join.hop_limit) &&
         fits(kScope, scope == join.scope);
}

MemberRecord MemberRecord::as_join() const {
  MemberRecord join = *this;
  join.mtu = Selected<Mtu>::exactly(mtu.value);
  join.rate = Selected<Rate>::exactly(rate.value);
  join.pkey = pkey.full();  // OpenSM refuses where both the group's and the request's are limited.
  return join;
}

}  // namespace acmd
