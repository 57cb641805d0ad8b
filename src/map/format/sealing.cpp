#include "map/format/sealing.h"

#include <fmt/format.h>
#include <sodium.h>

#include "map/format/signature.h"

namespace acmd::map {
namespace {

constexpr size_t kNonceSize = crypto_secretbox_NONCEBYTES;
static_assert(Seal::kOverhead == kNonceSize + crypto_secretbox_MACBYTES);

}  // namespace

Seal::Seal(std::string_view secret) {
  static_assert(sizeof key_ == crypto_secretbox_KEYBYTES);
  start_sodium();
  std::array<uint8_t, sizeof key_ + 16> hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const uint8_t*>(secret.data()), secret.size(),
                     nullptr, 0);
  key_ = load_host<decltype(key_)>(hash, 0);
  folder_ = fmt::format("{:016x}{:016x}", load_be<uint64_t>(hash, 32), load_be<uint64_t>(hash, 40));
}

std::vector<uint8_t> Seal::seal(Bytes file) const {
  std::vector<uint8_t> sealed(file.size() + kOverhead);
  randombytes_buf(sealed.data(), kNonceSize);
  crypto_secretbox_easy(&sealed[kNonceSize], file.data(), file.size(), sealed.data(), key_.data());
  return sealed;
}

Result<std::vector<uint8_t>> Seal::open(Bytes sealed) const {
  if (sealed.size() > kOverhead) {
    std::vector<uint8_t> file(sealed.size() - kOverhead);
    if (crypto_secretbox_open_easy(file.data(), &sealed[kNonceSize], sealed.size() - kNonceSize,
                                   sealed.data(), key_.data()) == 0)
      return file;
  }
  return fail("it is not encrypted by this fabric's publisher");
}

}  // namespace acmd::map
