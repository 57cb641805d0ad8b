#include "ib/mad.h"

#include <fmt/core.h>

namespace acmd {
namespace {

constexpr uint8_t kRmppData = 1;

const char* meaning_of(SaStatus status) {
  switch (status) {
    case SaStatus::ok: return "success";
    case SaStatus::busy: return "busy";
    case SaStatus::bad_version: return "unsupported version";
    case SaStatus::method_unsupported: return "unsupported method";
    case SaStatus::attribute_unsupported: return "unsupported attribute";
    case SaStatus::bad_attribute_value: return "invalid value";
    case SaStatus::no_resources: return "out of resources";
    case SaStatus::request_invalid: return "invalid request";
    case SaStatus::no_records: return "no records";
    case SaStatus::too_many_records: return "too many records";
    case SaStatus::invalid_gid: return "invalid GID";
    case SaStatus::insufficient_components: return "too few fields given";
    case SaStatus::denied: return "denied";
  }
  return "unknown status";
}

}  // namespace

std::string describe(SaStatus status) {
  return fmt::format("{} ({:#06x})", meaning_of(status), static_cast<uint16_t>(status));
}

std::optional<SaMessage> SaMessage::parse(Bytes bytes) {
  if (bytes.size() < SaHeader::kSize || bytes[0] != UMAD_BASE_VERSION || bytes[1] != UMAD_CLASS_SUBN_ADM ||
      bytes[2] != UMAD_SA_CLASS_VERSION) {
    return std::nullopt;
  }
  return SaMessage{{.method = SaMethod{bytes[3]},
                    .status = SaStatus{load_be<uint16_t>(bytes, 4)},
                    .transaction = load_be<uint64_t>(bytes, 8),
                    .attribute = SaAttribute{load_be<uint16_t>(bytes, 16)},
                    .mask = load_be<uint64_t>(bytes, 48),
                    .record_stride = size_t{load_be<uint16_t>(bytes, 44)} * 8,
                    .rmpp = (bytes[26] & UMAD_RMPP_FLAG_ACTIVE) != 0},
                   bytes.subspan(SaHeader::kSize)};
}

std::vector<uint8_t> SaMessage::encode(const SaHeader& header, Bytes payload) {
  std::vector<uint8_t> bytes(std::max(SaHeader::kSize + payload.size(), header.rmpp ? 0 : kMadSize));
  bytes[0] = UMAD_BASE_VERSION;
  bytes[1] = UMAD_CLASS_SUBN_ADM;
  bytes[2] = UMAD_SA_CLASS_VERSION;
  bytes[3] = static_cast<uint8_t>(header.method);
  store_be(bytes, 4, static_cast<uint16_t>(header.status));
  store_be(bytes, 8, header.transaction);
  store_be(bytes, 16, static_cast<uint16_t>(header.attribute));
  if (header.rmpp) {
    bytes[24] = UMAD_RMPP_VERSION;
    bytes[25] = kRmppData;
    bytes[26] = UMAD_RMPP_FLAG_ACTIVE;
  }
  store_be(bytes, 44, static_cast<uint16_t>(header.record_stride / 8));
  store_be(bytes, 48, header.mask);
  store_bytes(bytes, SaHeader::kSize, payload);
  return bytes;
}

std::optional<size_t> SaMessage::table_size(size_t record_size) const {
  if (header.record_stride == 0 || payload.empty()) return 0;
  if (header.record_stride < record_size || payload.size() % header.record_stride != 0) return std::nullopt;
  return payload.size() / header.record_stride;
}

}  // namespace acmd
