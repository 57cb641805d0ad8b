// The files that the publisher's web server holds, and who may read which.
//
// "NAME" is for anybody. "PKEY/NAME" is a partition's, and is found at /SECRET/PKEY/NAME while there is an
// empty file "grant SECRET/PKEY". On the wire, acmd-serve and acmd-fetch put a map::Seal in the secret's
// place.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "map/format/offer.h"

namespace acmd::publisher {

inline constexpr std::string_view kMetricsFile = "metrics";
inline constexpr std::string_view kStatusFile = "status.json";

class Site {
 public:
  virtual ~Site() = default;

  virtual void put(const std::string& path, Bytes content) = 0;
  virtual void remove(const std::string& path) = 0;
};

std::string grant_path(const map::Secret& secret, PKey partition);
// Empty for any other path.
std::string_view secret_of_grant(std::string_view path);

// What a URL's path asks for.
struct SiteRequest {
  static std::optional<SiteRequest> parse(std::string_view url_path);

  // Null where it is not there, or not granted. `files` maps paths to anything.
  template <class Files>
  const typename Files::mapped_type* find_in(const Files& files) const {
    const auto found = files.find(file);
    return found != files.end() && (grant.empty() || files.contains(grant)) ? &found->second : nullptr;
  }

  std::string file;
  std::string grant;  // Empty where it needs none.
};

// What the publisher sends to acmd-serve, on a stream socket that is the latter's standard input.
struct SiteChange {
  static constexpr size_t kHeaderSize = 6;
  static constexpr size_t kMaxSize = kHeaderSize + UINT8_MAX + map::kMaxVersionSize;

  // The first in the stream. Empty where it is not whole yet.
  static std::optional<SiteChange> parse(Bytes stream);
  // All but the content, which follows it.
  std::vector<uint8_t> header() const;
  size_t size() const { return kHeaderSize + path.size() + content.value_or(Bytes{}).size(); }

  std::string path;
  std::optional<Bytes> content;  // Empty to remove the file.
};

}  // namespace acmd::publisher
