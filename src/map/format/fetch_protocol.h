// What passes between the daemon and acmd-fetch, on a stream socket that is the latter's standard input.
// The daemon sends one message and waits for one. Each is a kind, a length and so many bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"

namespace acmd::map {

enum class FetchKind : uint8_t {
  want_head = 1,  // With the P_Key.
  want_version,   // With the head's file.
  found,          // With the head's file, or the version's contents.
  failed,         // With the reason.
};

struct FetchHeader {
  static constexpr size_t kSize = 5;

  static FetchHeader load(Bytes bytes) { return {FetchKind{bytes[0]}, load_be<uint32_t>(bytes, 1)}; }
  std::vector<uint8_t> encode() const {
    std::vector<uint8_t> bytes(kSize, static_cast<uint8_t>(kind));
    store_be(bytes, 1, length);
    return bytes;
  }

  FetchKind kind{};
  uint32_t length = 0;
};

// A web server gets this long. The daemon kills a helper that takes half as long again.
inline constexpr long kHeadTimeoutMs = 1000;
inline constexpr long kVersionTimeoutMs = 20'000;

}  // namespace acmd::map
