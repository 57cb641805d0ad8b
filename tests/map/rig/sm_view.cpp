#include "tests/map/rig/sm_view.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace acmd::sim {
namespace {

constexpr size_t kPKeyCapacity = 64;
constexpr size_t kGuidCapacity = 16;

struct KnownLink {
  unsigned mbps;
  Link link;
};
constexpr std::array<KnownLink, 9> kKnownLinks{{{2'500, {1, 1, 0}},
                                                {10'000, {2, 1, 0}},
                                                {20'000, {2, 2, 0}},
                                                {25'000, {1, 4, 2}},
                                                {40'000, {2, 4, 0}},
                                                {56'000, {2, 4, 1}},
                                                {100'000, {2, 4, 2}},
                                                {200'000, {2, 4, 4}},
                                                {400'000, {2, 4, 8}}}};

class TableMaker {
 public:
  TableMaker(const SmView& view, const SaMessage& request)
      : view_(view), asked_(request.payload), mask_(request.header.mask) {}

  SaAnswer make(uint16_t attribute) {
    switch (attribute) {
      case UMAD_SA_ATTR_NODE_REC: return each_node(112, &TableMaker::add_node);
      case UMAD_SA_ATTR_LINK_REC: return each_node(8, &TableMaker::add_links);
      case UMAD_SA_ATTR_GUID_INFO_REC:
        table_.searched = named(0) ? view_.nodes.size() : 0;
        return each_node(72, &TableMaker::add_guids);
      case UMAD_SA_ATTR_LINEAR_FT_REC:
        table_.searched = named(0) ? view_.switches : 0;
        return each_node(72, &TableMaker::add_routes);
      case UMAD_SA_ATTR_PORT_INFO_REC:
      case UMAD_SA_ATTR_PKEY_TABLE_REC:
        table_.errors = named(0) && !view_.nodes.contains({load_be<uint16_t>(asked_, 0)}) ? 1 : 0;
        return each_node(
            72, attribute == UMAD_SA_ATTR_PORT_INFO_REC ? &TableMaker::add_ports : &TableMaker::add_pkeys);
      default: return {SaStatus::attribute_unsupported};
    }
  }

 private:
  bool named(unsigned bit) const { return (mask_ >> bit & 1) != 0; }

  MutableBytes add(Lid lid) {
    const MutableBytes record = table_.add();
    store_be(record, 0, lid.value);
    return record;
  }

  SaAnswer each_node(size_t stride, void (TableMaker::*add_records)(Lid, const SmNode&)) {
    table_.stride = stride;
    if (!named(0)) {
      for (const auto& [lid, node] : view_.nodes) (this->*add_records)(lid, node);
    } else if (const auto found = view_.nodes.find({load_be<uint16_t>(asked_, 0)});
               found != view_.nodes.end()) {
      (this->*add_records)(found->first, found->second);
    }
    return std::move(table_);
  }

  void add_node(Lid lid, const SmNode& node) {
    const MutableBytes record = add(lid);
    record[6] = node.is_switch ? 2 : 1;
    record[7] = static_cast<uint8_t>(node.ports.size() - 1);
    store_be(record, 24, node.guid.value);
    store_be<uint16_t>(record, 32, kPKeyCapacity);
    record[40] = node.is_switch ? 0 : 1;
    std::ranges::copy(node.description.substr(0, 64), record.begin() + 44);
  }

  void add_ports(Lid lid, const SmNode& node) {
    const Bytes wish = asked_.subspan(4);
    for (size_t number = node.is_switch ? 0 : 1; number < node.ports.size(); ++number) {
      const SmPort& port = node.ports[number];
      if (named(15) && (!named(1) || number + 1 == node.ports.size())) ++table_.searched;
      if ((named(1) && asked_[2] != number) || (named(13) && wish[31] != port.link.width) ||
          (named(15) && (wish[32] & 0xF) != port.state) || (named(21) && wish[35] >> 4 != port.link.speed) ||
          (named(31) && (wish[41] & 0xF) != port.link.mtu.code) ||
          (named(54) && wish[62] >> 4 != port.link.extended_speed)) {
        continue;
      }
      const MutableBytes record = add(lid);
      record[2] = static_cast<uint8_t>(number);
      const MutableBytes info = record.subspan(4);
      if (!node.is_switch || number == 0) store_be<uint32_t>(info, 20, 1U << 14);
      info[31] = port.link.width;
      info[32] = port.state;
      info[34] = node.lmc;
      info[35] = static_cast<uint8_t>(port.link.speed << 4);
      info[41] = port.link.mtu.code;
      info[50] = kGuidCapacity;
      info[62] = static_cast<uint8_t>(port.link.extended_speed << 4);
    }
  }

  void add_links(Lid lid, const SmNode& node) {
    for (size_t number = 1; number < node.ports.size(); ++number) {
      const SmPort& port = node.ports[number];
      if (!port.peer) continue;
      const MutableBytes record = add(lid);
      record[2] = static_cast<uint8_t>(number);
      record[3] = port.peer_port;
      store_be(record, 4, port.peer.value);
    }
  }

  template <class Entry>
  void add_blocks(Lid lid, const std::vector<Entry>& entries, size_t capacity, size_t wanted_block) {
    constexpr size_t kPerBlock = 64 / sizeof(Entry);
    for (size_t block = 0; block < capacity / kPerBlock; ++block) {
      if (named(1) && block != wanted_block) continue;
      const MutableBytes record = add(lid);
      for (size_t i = 0; i < kPerBlock && block * kPerBlock + i < entries.size(); ++i)
        store_be(record, 8 + i * sizeof(Entry), entries[block * kPerBlock + i].value);
    }
  }

  void add_pkeys(Lid lid, const SmNode& node) {
    add_blocks(lid, node.pkeys, kPKeyCapacity, load_be<uint16_t>(asked_, 2));
  }

  void add_guids(Lid lid, const SmNode& node) {
    std::vector<Guid> guids{node.guid};
    guids.insert(guids.end(), node.aliases.begin(), node.aliases.end());
    add_blocks(lid, guids, kGuidCapacity, asked_[2]);
  }

  void add_routes(Lid lid, const SmNode& node) {
    if (!node.is_switch) return;
    const auto& [top, last] = *view_.nodes.rbegin();
    const size_t blocks = (top.value + (size_t{1} << last.lmc) - 1) / 64 + 1;
    const size_t first = named(1) ? load_be<uint16_t>(asked_, 2) : 0;
    for (size_t block = first; block < std::min(named(1) ? first + 1 : blocks, blocks); ++block) {
      const MutableBytes record = add(lid);
      store_be(record, 2, static_cast<uint16_t>(block));
      for (size_t i = 0; i < 64; ++i)
        record[8 + i] = view_.route(lid, {static_cast<uint16_t>(block * 64 + i)});
    }
  }

  const SmView& view_;
  Bytes asked_;
  uint64_t mask_;
  SaAnswer table_;
};

}  // namespace

Link Link::of(Rate rate, Mtu mtu) {
  const auto* const found = std::ranges::find(kKnownLinks, rate.mbps(), &KnownLink::mbps);
  if (found == kKnownLinks.end()) throw std::invalid_argument{"no link has that rate"};
  return {found->link.width, found->link.speed, found->link.extended_speed, mtu};
}

Rate Link::rate() const {
  const auto* const found =
      std::ranges::find(kKnownLinks, Link{width, speed, extended_speed}, &KnownLink::link);
  return Rate::from_mbps(kKnownLinks.at(static_cast<size_t>(found - kKnownLinks.begin())).mbps).value();
}

MutableBytes SaAnswer::add() {
  bytes.resize(bytes.size() + stride);
  return std::span{bytes}.last(stride);
}

SaAnswer SmView::answer(const SaMessage& request) const {
  const auto attribute = static_cast<uint16_t>(request.header.attribute);
  SaAnswer one;
  if (attribute == UMAD_ATTR_CLASS_PORT_INFO) {
    store_be<uint32_t>(one.add(), 4, qos ? UMAD_SA_CAP_MASK2_IS_QOS_SUP << 5 : 0);
  } else if (attribute == UMAD_SA_ATTR_SM_INFO_REC) {
    store_be(one.add(), 4, sm_guid.value);
    store_be(one.bytes, 20, activity);
  } else {
    return TableMaker{*this, request}.make(attribute);
  }
  return one;
}

Duration cost_of(const SaAnswer& answer) {
  return 33us + 2us * static_cast<int64_t>(answer.records()) + 6us * (std::ssize(answer.bytes) / 200) +
         Duration{100} * static_cast<int64_t>(answer.searched);
}

std::vector<uint8_t> encode_answer(const SaHeader& request, const SaAnswer& answer) {
  const bool is_table = request.method == SaMethod::get_table;
  const bool none = !is_table && answer.status == SaStatus::ok && answer.bytes.empty();
  return SaMessage::encode({.method = response_to(request.method),
                            .status = none ? SaStatus::no_records : answer.status,
                            .transaction = request.transaction,
                            .attribute = request.attribute,
                            .record_stride = is_table && !answer.bytes.empty() ? answer.stride : 0,
                            .rmpp = is_table},
                           answer.bytes);
}

}  // namespace acmd::sim
