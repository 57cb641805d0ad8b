#include "map/publisher/records.h"

#include <algorithm>
#include <bit>

namespace acmd::publisher {
namespace {

// OpenSM's ib_path_compare_rates() goes by the signalling rate, so that 25 Gb/s is above 30.
constexpr std::array<uint8_t, 24> kRatesInOrder{0,  2, 5,  3,  11, 6,  4,  15, 19, 7,  8,  20,
                                                12, 9, 10, 16, 13, 14, 17, 18, 21, 22, 23, 24};

constexpr size_t kPortInfo = 4;  // Where that begins in its record.

SaRequest blank_request(SaMethod method, uint16_t attribute, size_t size) {
  return {.method = method, .attribute = SaAttribute{attribute}, .record = std::vector<uint8_t>(size)};
}

}  // namespace

Capacity Capacity::of(Rate rate, Mtu mtu) {
  const auto* const found = std::ranges::find(kRatesInOrder, rate.code);
  return {static_cast<uint8_t>(found == kRatesInOrder.end() ? 0 : found - kRatesInOrder.begin()), mtu.code};
}

Rate Capacity::rate() const { return {kRatesInOrder.at(rank)}; }

PortRecord PortRecord::load(Bytes bytes) {
  constexpr uint32_t kHasExtendedSpeeds = 1U << 14;
  constexpr uint32_t kHasSecondMask = 1U << 15;
  constexpr uint16_t kKnows2xHdrAndNdr = 0x0430;
  const Bytes info = bytes.subspan(kPortInfo);
  const auto mask = load_be<uint32_t>(info, 20);
  const unsigned second_mask = (mask & kHasSecondMask) != 0 ? load_be<uint16_t>(info, 60) : 0;
  return {.state = static_cast<uint8_t>(info[32] & 0xF),
          .width = info[31],
          .speed = static_cast<uint8_t>(info[35] >> 4),
          .extended_speed = static_cast<uint8_t>(info[62] >> 4),
          .xdr = (info[56] >> 5 & 3) == 2,
          .mtu = static_cast<uint8_t>(info[41] & 0xF),
          .lmc = static_cast<uint8_t>(info[34] & 7),
          .guid_capacity = info[50],
          .has_extended_speeds = (mask & kHasExtendedSpeeds) != 0,
          .rate_capabilities = static_cast<uint16_t>((mask & (kHasExtendedSpeeds | kHasSecondMask)) |
                                                     (second_mask & kKnows2xHdrAndNdr))};
}

// As OpenSM's ib_port_info_compute_rate(), which takes what it does not know for the least.
Capacity PortRecord::capacity(const PortRecord& management_port) const {
  // By the bits of the width and the speed, as libibverbs counts them. Rate::of_link() is slow.
  static const auto kRanks = [] {
    std::array<std::array<uint8_t, 16>, 8> ranks{};
    for (unsigned bit = 0; bit < 8 * 16; ++bit)
      ranks.at(bit / 16).at(bit % 16) = Capacity::of(Rate::of_link(1U << bit / 16, 1U << bit % 16), {}).rank;
    return ranks;
  }();
  const auto bit_of = [](unsigned code) {
    return std::has_single_bit(code) ? static_cast<size_t>(std::countr_zero(code)) : 0;
  };
  unsigned verbs_speed = speed == 2 || speed == 4 ? speed : 1;
  if (management_port.has_extended_speeds && extended_speed != 0) verbs_speed = unsigned{extended_speed} << 4;
  if (management_port.has_extended_speeds && xdr) verbs_speed = 256;
  return {kRanks.at(bit_of(width)).at(bit_of(verbs_speed)), mtu};
}

bool PortFilter::matches(const PortRecord& port) const {
  if (field == Field::state) return port.state == value;
  const std::array<uint8_t, 5> fields{0, port.width, port.speed, port.extended_speed, port.mtu};
  return port.state == PortRecord::kActive && fields.at(static_cast<size_t>(field)) == value;
}

SaRequest filter_request(PortFilter filter, std::optional<uint16_t> port_number) {
  using Field = PortFilter::Field;
  SaRequest request = Piece{Table::ports, {}, port_number}.request();
  const auto set = [&request](unsigned bit, size_t offset, unsigned value) {
    request.mask |= uint64_t{1} << bit;
    request.record[kPortInfo + offset] = static_cast<uint8_t>(value);
  };
  set(15, 32, filter.field == Field::state ? filter.value : PortRecord::kActive);
  if (filter.field == Field::width) set(13, 31, filter.value);
  if (filter.field == Field::speed) set(21, 35, unsigned{filter.value} << 4);
  if (filter.field == Field::extended_speed) set(54, 62, unsigned{filter.value} << 4);
  if (filter.field == Field::mtu) set(31, 41, filter.value);
  return request;
}

SmRecord SmRecord::load(Bytes bytes) { return {{load_be<uint64_t>(bytes, 4)}, load_be<uint32_t>(bytes, 20)}; }

size_t record_size(Table table) {
  return table == Table::nodes   ? NodeRecord::kSize
         : table == Table::ports ? PortRecord::kSize
         : table == Table::links ? 6
                                 : 72;
}

// Each record begins with a LID, which is the mask's first bit. The index is its second.
SaRequest Piece::request() const {
  constexpr std::array<uint16_t, 6> kAttributes{UMAD_SA_ATTR_NODE_REC,      UMAD_SA_ATTR_PORT_INFO_REC,
                                                UMAD_SA_ATTR_LINK_REC,      UMAD_SA_ATTR_PKEY_TABLE_REC,
                                                UMAD_SA_ATTR_GUID_INFO_REC, UMAD_SA_ATTR_LINEAR_FT_REC};
  SaRequest request =
      blank_request(SaMethod::get_table, kAttributes.at(static_cast<size_t>(table)), record_size(table));
  request.mask = (lid ? 1U : 0U) | (index ? 2U : 0U);
  store_be(request.record, 0, lid.value);
  if (index && (table == Table::pkeys || table == Table::routes)) {
    store_be(request.record, 2, *index);
  } else if (index) {
    request.record[2] = static_cast<uint8_t>(*index);
  }
  // Only port 0 of a switch. OpenSM ignores the number for any other node.
  if (table == Table::pkeys) request.mask |= 4U;
  return request;
}

SaRequest features_request() {
  return blank_request(SaMethod::get, UMAD_ATTR_CLASS_PORT_INFO, SaFeatures::kSize);
}

SaRequest sm_request(Lid sm_lid) {
  SaRequest request = blank_request(SaMethod::get, UMAD_SA_ATTR_SM_INFO_REC, SmRecord::kSize);
  request.mask = 1;
  store_be(request.record, 0, sm_lid.value);
  return request;
}

SaRequest path_request(SaMethod method, PathQuery query, const QosFields& fields) {
  query.constraints = {.service_id = fields.service_id, .qos_class = fields.qos_class};
  SaRequest request = blank_request(method, UMAD_SA_ATTR_PATH_REC, PathRecord::kSize);
  request.mask = query.mask();
  query.record().store(request.record);
  return request;
}

Result<std::vector<Bytes>> records_of(const SaMessage& message, size_t size) {
  const auto attribute = static_cast<unsigned>(message.header.attribute);
  if (message.header.status == SaStatus::no_records) return {};
  if (message.header.status != SaStatus::ok) {
    return fail("the SA refuses its table {:#x} with {}; it may want the SA key (--sa-key-file)", attribute,
                describe(message.header.status));
  }
  const std::optional<size_t> count = message.table_size(size);
  if (!count) return fail("the SA's table {:#x} is cut off", attribute);
  std::vector<Bytes> records;
  records.reserve(*count);
  for (size_t i = 0; i < *count; ++i) records.push_back(message.table_record(i).first(size));
  return records;
}

}  // namespace acmd::publisher
