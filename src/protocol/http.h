// As much HTTP as the metrics listener needs: one request a connection, with no body.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace acmd {

struct HttpRequest {
  enum class Kind : uint8_t { metrics, other_path, other_method, malformed };

  // Empty until `input` holds the blank line that ends the headers.
  static std::optional<HttpRequest> parse(std::string_view input);

  // The whole response. Only a request for the metrics uses `page`.
  std::string response(std::string_view page) const;

  bool operator==(const HttpRequest&) const = default;

  Kind kind = Kind::malformed;
  bool head_only = false;
};

}  // namespace acmd
