// Ed25519 signatures, which let a host take a file from any server or cache.
#pragma once

#include <array>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace acmd::map {

inline constexpr size_t kSignatureSize = 64;
using PublicKey = std::array<uint8_t, 32>;

// Before any other call to libsodium.
void start_sodium();
// From the kernel's source.
void fill_with_random(MutableBytes bytes);

// Each is new, and never leaves its process. So no file outlives its publisher's run, or the clock that dates
// it.
class SigningKey {
 public:
  SigningKey();

  const PublicKey& public_key() const { return public_; }
  // The file, and then its signature.
  std::vector<uint8_t> sign(Bytes file) const;

 private:
  PublicKey public_{};
  std::array<uint8_t, 64> secret_{};
};

// The file without its signature.
Result<Bytes> verify(Bytes signed_file, const PublicKey& key);

}  // namespace acmd::map
