// Messages of subnet administration (SA): the headers that all of them share.
#pragma once

#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace acmd {

enum class SaMethod : uint8_t {
  get = UMAD_METHOD_GET,
  set = UMAD_METHOD_SET,
  report = UMAD_METHOD_REPORT,
  get_table = UMAD_SA_METHOD_GET_TABLE,
  get_multi = UMAD_SA_METHOD_GET_MULTI,
  remove = UMAD_SA_METHOD_DELETE,
};

// The method of the answer: Get and Set share one.
constexpr SaMethod response_to(SaMethod method) {
  return static_cast<SaMethod>(static_cast<uint8_t>(method == SaMethod::set ? SaMethod::get : method) |
                               UMAD_METHOD_RESP_MASK);
}

enum class SaAttribute : uint16_t {
  class_port_info = UMAD_ATTR_CLASS_PORT_INFO,
  notice = UMAD_ATTR_NOTICE,
  inform_info = UMAD_ATTR_INFORM_INFO,
  node_record = UMAD_SA_ATTR_NODE_REC,
  path_record = UMAD_SA_ATTR_PATH_REC,
  member_record = UMAD_SA_ATTR_MCMEMBER_REC,
  multipath_record = UMAD_SA_ATTR_MULTI_PATH_REC,
};

// Any other value can arrive too.
enum class SaStatus : uint16_t {
  ok = 0,
  busy = UMAD_STATUS_BUSY,
  bad_version = UMAD_STATUS_BAD_VERSION,
  method_unsupported = UMAD_STATUS_METHOD_NOT_SUPPORTED,
  attribute_unsupported = UMAD_STATUS_ATTR_NOT_SUPPORTED,
  bad_attribute_value = UMAD_STATUS_INVALID_ATTR_VALUE,
  no_resources = UMAD_SA_STATUS_NO_RESOURCES << 8,
  request_invalid = UMAD_SA_STATUS_REQ_INVALID << 8,
  no_records = UMAD_SA_STATUS_NO_RECORDS << 8,
  too_many_records = UMAD_SA_STATUS_TOO_MANY_RECORDS << 8,
  invalid_gid = UMAD_SA_STATUS_INVALID_GID << 8,
  insufficient_components = UMAD_SA_STATUS_INSUF_COMPS << 8,
  denied = UMAD_SA_STATUS_REQ_DENIED << 8,
};

// Such as "invalid request (0x0200)".
std::string describe(SaStatus status);

struct SaHeader {
  static constexpr size_t kSize = 56;

  bool is_response() const { return (static_cast<uint8_t>(method) & UMAD_METHOD_RESP_MASK) != 0; }

  SaMethod method{};
  SaStatus status{};
  uint64_t transaction = 0;
  SaAttribute attribute{};
  uint64_t mask = 0;
  size_t record_stride = 0;  // In bytes, a multiple of 8. Only tables need it.
  bool rmpp = false;         // Sent in segments, and so of any length.
};

// A view of a message whose segments, if it had any, are already joined.
struct SaMessage {
  static constexpr size_t kMadSize = 256;

  // Empty where it is shorter than the headers, or of another class or version.
  static std::optional<SaMessage> parse(Bytes bytes);
  // Pads to kMadSize, unless the header says RMPP.
  static std::vector<uint8_t> encode(const SaHeader& header, Bytes payload);

  // For a table of records that need `record_size` bytes each: how many there are. Empty where the stride is
  // too small for them, or the table ends in the middle of one.
  std::optional<size_t> table_size(size_t record_size) const;
  Bytes table_record(size_t index) const { return payload.subspan(index * header.record_stride); }

  SaHeader header;
  Bytes payload;
};

}  // namespace acmd
