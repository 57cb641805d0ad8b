#include "map/publisher/topology.h"

#include <algorithm>

namespace acmd::publisher {

PortRecord PortRecord::load(Bytes bytes) {
  const Bytes info = bytes.subspan(4);
  LinkState state = 0;
  for (const int field : {
           int{info[31]},   // Active width.
           info[32] & 0xF,  // State.
           info[35] >> 4,   // Active speed.
           info[36] >> 4,   // The MTU in use.
           info[41] & 0xF,  // The largest MTU.
           info[43] >> 4,   // Lanes in use.
           int{info[56]},   // Where speeds past NDR are told.
           info[62] >> 4,   // Active extended speed.
       }) {
    state = state << 8 | static_cast<uint8_t>(field);
  }
  return {{load_be<uint16_t>(bytes, 0)}, bytes[2], static_cast<uint8_t>(info[34] & 7), state};
}

LinkRecord LinkRecord::load(Bytes bytes) {
  return {{load_be<uint16_t>(bytes, 0)}, bytes[2], bytes[3], {load_be<uint16_t>(bytes, 4)}};
}

SmRecord SmRecord::load(Bytes bytes) {
  return {{load_be<uint16_t>(bytes, 0)}, {load_be<uint64_t>(bytes, 4)}, load_be<uint32_t>(bytes, 20)};
}

Topology::Topology(const std::vector<PortRecord>& ports, const std::vector<LinkRecord>& links)
    : physical_ports_(ports.size()) {
  absl::flat_hash_map<std::pair<Lid, uint8_t>, LinkState> states;
  for (const PortRecord& port : ports) {
    if (!port.lid.is_unicast()) continue;
    states[{port.lid, port.number}] = port.state;
    const Attachment attachment{.is_switch = port.number == 0, .lmc = port.lmc, .near = port.state};
    if (attachment.is_switch) ++switches_;
    if (attachment.is_switch || !ports_.contains(port.lid)) ports_[port.lid] = attachment;
  }
  for (const LinkRecord& link : links) {
    const auto from = ports_.find(link.from);
    const Attachment* const to = find(link.to);
    if (from == ports_.end() || to == nullptr) continue;
    const LinkState far = states[{link.to, link.to_port}];
    if (!from->second.is_switch) {
      from->second.leaf = link.to;
      from->second.far = far;
    } else if (to->is_switch) {
      trunks_.emplace_back(link, far);
    }
  }
  std::sort(trunks_.begin(), trunks_.end());
}

const Attachment* Topology::find(Lid lid) const {
  const auto found = ports_.find(lid);
  return found == ports_.end() ? nullptr : &found->second;
}

absl::flat_hash_set<Lid> Topology::ports_changed_since(const Topology& before) const {
  absl::flat_hash_set<Lid> changed;
  for (const auto& [lid, attachment] : ports_) {
    const Attachment* const old = before.find(lid);
    if (old == nullptr || *old != attachment) changed.insert(lid);
  }
  for (const auto& [lid, attachment] : before.ports_) {
    if (!ports_.contains(lid)) changed.insert(lid);
  }
  return changed;
}

bool Topology::mixed_trunks() const {
  return std::ranges::any_of(trunks_,
                             [&](const auto& trunk) { return trunk.second != trunks_.front().second; });
}

}  // namespace acmd::publisher
