// The fields of a management datagram that the lab looks at.
#pragma once

#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>

#include "wire/socket.h"

namespace lab {

constexpr size_t kUmadHeader = sizeof(ib_user_mad);
constexpr size_t kMadSize = 256;
constexpr size_t kMadHeader = 24;
constexpr size_t kSaHeader = 56;
constexpr size_t kSmpData = 64;

inline uint64_t get_be(View bytes, size_t offset, size_t size) {
  uint64_t value = 0;
  for (const uint8_t byte : bytes.subspan(offset, size)) value = value << 8 | byte;
  return value;
}
inline uint16_t get_be16(View bytes, size_t offset) {
  return static_cast<uint16_t>(get_be(bytes, offset, 2));
}
inline void put_be(std::span<uint8_t> bytes, size_t offset, size_t size, uint64_t value) {
  for (; size > 0; --size, value >>= 8) bytes[offset + size - 1] = static_cast<uint8_t>(value);
}

inline uint8_t mad_class(View mad) { return mad[1]; }
inline uint8_t mad_class_version(View mad) { return mad[2]; }
inline uint8_t mad_method(View mad) { return mad[3]; }
inline uint16_t mad_status(View mad) { return get_be16(mad, 4); }
inline uint64_t mad_tid(View mad) { return get_be(mad, 8, 8); }
inline uint16_t mad_attribute(View mad) { return get_be16(mad, 16); }
inline bool is_response(View mad) { return (mad_method(mad) & UMAD_METHOD_RESP_MASK) != 0; }
// IBA 1.3, section 16.5. Those of the second range are told apart by an OUI.
inline bool class_has_oui(unsigned mgmt_class) {
  return mgmt_class >= UMAD_CLASS_VENDOR_RANGE2_START && mgmt_class <= UMAD_CLASS_VENDOR_RANGE2_END;
}
inline bool is_vendor_mad(View mad) {
  return class_has_oui(mad_class(mad)) ||
         (mad_class(mad) >= UMAD_CLASS_VENDOR_RANGE1_START && mad_class(mad) <= UMAD_CLASS_VENDOR_RANGE1_END);
}
inline uint32_t mad_oui(View mad) {
  return class_has_oui(mad_class(mad)) ? static_cast<uint32_t>(get_be(mad, 37, 3)) : 0;
}
inline bool rmpp_active(View mad) { return (mad[26] & UMAD_RMPP_FLAG_ACTIVE) != 0; }

}  // namespace lab
