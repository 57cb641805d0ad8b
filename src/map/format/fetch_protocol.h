// What passes between the daemon and acmd-fetch, on a stream socket that is the latter's standard input.
// The daemon sends one request and waits for its outcome. Each message is a kind, a length and so many bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace acmd::map {

enum class FetchKind : uint8_t {
  want_head = 1,  // With a FetchRequest for the P_Key.
  want_version,   // With one for the head's file.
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

// The helper reports a web server that has sent nothing for this long.
inline constexpr std::chrono::milliseconds kSilence{200};
// A web server gets this long. The daemon kills a helper that takes half as long again.
inline constexpr long kHeadTimeoutMs = 1000;
inline constexpr long kVersionTimeoutMs = 20'000;

}  // namespace acmd::map
