#include "map/serving/site.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace acmd::publisher {
namespace {

// No request can name a path with a space.
constexpr std::string_view kGrantPrefix = "grant ";

}  // namespace

std::string grant_path(const map::Secret& secret, PKey partition) {
  return fmt::format("{}{}/{}", kGrantPrefix, secret, map::partition_folder(partition));
}

std::string_view secret_of_grant(std::string_view path) {
  return path.starts_with(kGrantPrefix) ? path.substr(0, path.find('/')).substr(kGrantPrefix.size()) : "";
}

std::optional<SiteRequest> SiteRequest::parse(std::string_view url_path) {
  const auto plain = [](char each) {
    return absl::ascii_isalnum(static_cast<unsigned char>(each)) || each == '.' || each == '/';
  };
  if (!url_path.starts_with('/') || !std::ranges::all_of(url_path, plain)) return std::nullopt;
  url_path.remove_prefix(1);
  switch (std::ranges::count(url_path, '/')) {
    case 0: return SiteRequest{std::string{url_path}};
    case 2:
      return SiteRequest{std::string{url_path.substr(url_path.find('/') + 1)},
                         std::string{kGrantPrefix}.append(url_path.substr(0, url_path.rfind('/')))};
    default: return std::nullopt;
  }
}

std::optional<SiteChange> SiteChange::parse(Bytes stream) {
  if (stream.size() < kHeaderSize) return std::nullopt;
  const bool removes = stream[0] == 0;
  const size_t path_size = stream[1];
  const size_t content_size = removes ? 0 : load_be<uint32_t>(stream, 2);
  if (stream.size() - kHeaderSize < path_size + content_size) return std::nullopt;
  const Bytes name = stream.subspan(kHeaderSize, path_size);
  return SiteChange{
      {name.begin(), name.end()},
      removes ? std::nullopt : std::optional{stream.subspan(kHeaderSize + path_size, content_size)}};
}

std::vector<uint8_t> SiteChange::header() const {
  std::vector<uint8_t> bytes(kHeaderSize + path.size());
  bytes[0] = content ? 1 : 0;
  bytes[1] = static_cast<uint8_t>(path.size());
  store_be(bytes, 2, static_cast<uint32_t>(content.value_or(Bytes{}).size()));
  std::ranges::copy(path, bytes.begin() + kHeaderSize);
  return bytes;
}

}  // namespace acmd::publisher
