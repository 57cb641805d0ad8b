// What every file of the map has around its contents: compression, a checksum, and a name made of its hash.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace acmd::map {

// The format that this release writes. It reads this one and all earlier ones.
inline constexpr uint16_t kFormat = 2;

// SHA-256.
struct Digest {
  static Digest of(Bytes bytes);
  // As sha256sum prints it.
  std::string to_string() const;
  auto operator<=>(const Digest&) const = default;

  std::array<uint8_t, 32> bytes{};
};

// Sets up the libraries now, and not while a question waits for the first fetch.
void prepare_to_read();
// With a `base`, the file is a patch: it holds only what differs, and unpacks only with the same base.
std::vector<uint8_t> compress(Bytes contents, Bytes base = {});
// Refuses contents of more than `limit` bytes before it takes any memory for them.
Result<std::vector<uint8_t>> decompress(Bytes file, size_t limit, Bytes base = {});
// Fails for a format that this release cannot read.
Result<> check_format(uint16_t format);

}  // namespace acmd::map
