// Fields of wire formats. A codec checks the message's size first; these functions only assert it.
#pragma once

#include <algorithm>
#include <cassert>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace acmd {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

template <std::unsigned_integral T>
constexpr T load_be(Bytes bytes, size_t offset) {
  assert(offset + sizeof(T) <= bytes.size());
  uint64_t value = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < sizeof(T); ++i) value = value << 8 | bytes[offset + i];
  return static_cast<T>(value);
}

template <std::unsigned_integral T>
constexpr void store_be(MutableBytes bytes, size_t offset, T value) {
  assert(offset + sizeof(T) <= bytes.size());
#pragma GCC unroll 8
  for (size_t i = 0; i < sizeof(T); ++i) {
    bytes[offset + i] = static_cast<uint8_t>(value >> 8 * (sizeof(T) - 1 - i));
  }
}

inline void store_bytes(MutableBytes bytes, size_t offset, Bytes value) {
  assert(offset + value.size() <= bytes.size());
  std::copy(value.begin(), value.end(), bytes.subspan(offset).begin());
}

}  // namespace acmd
