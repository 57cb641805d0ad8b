#include "map/format/version_loader.h"

namespace acmd::map {

Result<std::vector<uint8_t>> VersionLoader::load(const Head& head, const Read& read) {
  const auto unusable = [](const std::string& why) { return "its version is not usable: " + why; };
  const auto get = [&](const Digest& digest, size_t size) -> Result<std::vector<uint8_t>> {
    auto file = read(file_path(head.partition, digest), size);
    if (!file || (file->size() == size && Digest::of(*file) == digest)) return file;
    return tl::unexpected(unusable(file->size() == size
                                       ? "damaged: its hash is not the one in its name"
                                       : fmt::format("it has {} bytes in place of {}", file->size(), size)));
  };

  const bool patched = head.base_size != 0;
  const Digest& wanted = patched ? head.base : head.version;
  Base& base = bases_[head.partition];
  if (base.file.empty() || base.digest != wanted) {
    auto file = get(wanted, patched ? head.base_size : head.version_size);
    if (!file) return file;
    base = {wanted, std::move(*file)};
  }
  auto contents = decompress(base.file, kMaxVersionSize).map_error(unusable);
  if (!contents || !patched) return contents;
  return get(head.version, head.version_size).and_then([&](Bytes patch) {
    return decompress(patch, kMaxVersionSize, *contents).map_error(unusable);
  });
}

}  // namespace acmd::map
