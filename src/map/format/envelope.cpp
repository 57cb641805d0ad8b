#include "map/format/envelope.h"

#include <fmt/format.h>
#include <sodium/crypto_hash_sha256.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#include "map/format/signature.h"

namespace acmd::map {
namespace {

// As powers of two: what zstd's decoder takes by default.
constexpr int kLeastWindow = 10;
constexpr int kMostWindow = 27;
constexpr int kPatchLevel = 9;

// Making one takes longer than unpacking a head, most of all in a virtual machine, where CPUID traps.
ZSTD_DCtx* decoder() {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx};
  if (!context) throw std::bad_alloc{};
  return context.get();
}

}  // namespace

void prepare_to_read() {
  start_sodium();
  decoder();
}

Digest Digest::of(Bytes bytes) {
  Digest digest;
  crypto_hash_sha256(digest.bytes.data(), bytes.data(), bytes.size());
  return digest;
}

std::string Digest::to_string() const { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::vector<uint8_t> compress(Bytes contents, Bytes base) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(), ZSTD_freeCCtx};
  if (!context) throw std::bad_alloc{};
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  if (!base.empty()) {
    // The window must reach back from the end of the contents to the start of the base.
    const auto window = static_cast<int>(std::bit_width(base.size() + contents.size()));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, std::clamp(window, kLeastWindow, kMostWindow));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_enableLongDistanceMatching, 1);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kPatchLevel);
    ZSTD_CCtx_refPrefix(context.get(), base.data(), base.size());
  }
  std::vector<uint8_t> file(ZSTD_compressBound(contents.size()));
  const size_t size =
      ZSTD_compress2(context.get(), file.data(), file.size(), contents.data(), contents.size());
  if (ZSTD_isError(size) != 0) throw std::bad_alloc{};  // There is room for any result.
  file.resize(size);
  file.shrink_to_fit();
  return file;
}

Result<std::vector<uint8_t>> decompress(Bytes file, size_t limit, Bytes base) {
  const auto size = ZSTD_getFrameContentSize(file.data(), file.size());
  if (size == ZSTD_CONTENTSIZE_ERROR || size == ZSTD_CONTENTSIZE_UNKNOWN || size == 0) {
    return fail("not a file of a fabric map");
  }
  if (size > limit) return fail("it unpacks to {} bytes, and the limit is {}", size, limit);
  if (ZSTD_findFrameCompressedSize(file.data(), file.size()) != file.size())
    return fail("cut off or damaged");
  std::vector<uint8_t> contents(size);
  ZSTD_DCtx* const context = decoder();
  ZSTD_DCtx_refPrefix(context, base.data(), base.size());
  const size_t made =
      ZSTD_decompressDCtx(context, contents.data(), contents.size(), file.data(), file.size());
  if (made != size) return fail("damaged: {}", ZSTD_getErrorName(made));
  return contents;
}

Result<> check_format(uint16_t format) {
  if (format >= 1 && format <= kFormat) return {};
  return fail("it has format {}, and this release reads up to format {}", format, kFormat);
}

}  // namespace acmd::map
