#include "map/format/signature.h"

#include <sodium.h>

#include <stdexcept>

namespace acmd::map {
namespace {

static_assert(kSignatureSize == crypto_sign_BYTES && sizeof(PublicKey) == crypto_sign_PUBLICKEYBYTES);

}  // namespace

void start_sodium() {
  if (sodium_init() < 0) throw std::runtime_error{"cannot start libsodium"};
}

void fill_with_random(MutableBytes bytes) {
  start_sodium();
  randombytes_buf(bytes.data(), bytes.size());
}

SigningKey::SigningKey() {
  static_assert(sizeof secret_ == crypto_sign_SECRETKEYBYTES);
  start_sodium();
  crypto_sign_keypair(public_.data(), secret_.data());
}

std::vector<uint8_t> SigningKey::sign(Bytes file) const {
  std::vector<uint8_t> signed_file(file.size() + kSignatureSize);
  store_bytes(signed_file, 0, file);
  crypto_sign_detached(&signed_file[file.size()], nullptr, file.data(), file.size(), secret_.data());
  return signed_file;
}

Result<Bytes> verify(Bytes signed_file, const PublicKey& key) {
  start_sodium();
  if (signed_file.size() > kSignatureSize) {
    const Bytes file = signed_file.first(signed_file.size() - kSignatureSize);
    if (crypto_sign_verify_detached(&signed_file[file.size()], file.data(), file.size(), key.data()) == 0)
      return file;
  }
  return fail("it is not signed by this fabric's publisher");
}

}  // namespace acmd::map
