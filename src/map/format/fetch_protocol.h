// What passes between the daemon and acmd-fetch, on a stream socket that is the latter's standard input.
// The daemon sends one request and waits for its outcome. Each message is a kind, a length and so many bytes.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "map/format/head.h"

namespace acmd::map {

enum class FetchKind : uint8_t {
  want_head = 1,  // With a FetchRequest for the P_Key.
  want_version,   // With one for a WantedVersion.
  found,          // With the head's file, or the version's contents.
  failed,         // With the reason.
  want_hints,     // With a FetchRequest for the P_Key. What is found is the file.
  server_silent,  // Empty. It may come before the outcome.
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

struct FetchRequest {
  static std::optional<FetchRequest> parse(Bytes bytes) {
    if (bytes.empty() || bytes[0] >= bytes.size()) return std::nullopt;
    const Bytes name = bytes.subspan(1, bytes[0]);
    return FetchRequest{{name.begin(), name.end()}, bytes.subspan(1 + name.size())};
  }
  std::vector<uint8_t> encode() const {
    std::vector<uint8_t> bytes(1 + secret.size() + subject.size(), static_cast<uint8_t>(secret.size()));
    std::ranges::copy(subject, std::ranges::copy(secret, bytes.begin() + 1).out);
    return bytes;
  }

  std::string secret;  // Of an offer, if that has led to the location.
  Bytes subject;
};

// The part of a head that names its files.
struct WantedVersion {
  static constexpr size_t kSize = 10 + 2 * sizeof(Digest);

  static Head load(Bytes bytes) {
    return {.partition = {load_be<uint16_t>(bytes, 0)},
            .version = load_host<Digest>(bytes, 10),
            .version_size = load_be<uint32_t>(bytes, 2),
            .base = load_host<Digest>(bytes, 10 + sizeof(Digest)),
            .base_size = load_be<uint32_t>(bytes, 6)};
  }
  static std::array<uint8_t, kSize> encode(const Head& head) {
    std::array<uint8_t, kSize> bytes{};
    store_be(bytes, 0, head.partition.value);
    store_be(bytes, 2, head.version_size);
    store_be(bytes, 6, head.base_size);
    store_bytes(bytes, 10, head.version.bytes);
    store_bytes(bytes, 10 + sizeof(Digest), head.base.bytes);
    return bytes;
  }
};

// The helper reports a web server that has sent nothing for this long.
inline constexpr std::chrono::milliseconds kSilence{200};
// A web server gets this long. The daemon kills a helper that takes half as long again.
inline constexpr long kHeadTimeoutMs = 1000;
inline constexpr long kVersionTimeoutMs = 20'000;

}  // namespace acmd::map
