#include "protocol/http.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <vector>

namespace acmd {

std::optional<HttpRequest> HttpRequest::parse(std::string_view input) {
  if (input.find("\n\r\n") == std::string_view::npos && input.find("\n\n") == std::string_view::npos)
    return std::nullopt;
  const std::string line{input.substr(0, input.find_first_of("\r\n"))};
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) return HttpRequest{Kind::malformed};
  if (words[0] != "GET" && words[0] != "HEAD") return HttpRequest{Kind::other_method};
  const bool found = words[1] == "/metrics" || words[1].starts_with("/metrics?");
  return HttpRequest{found ? Kind::metrics : Kind::other_path, words[0] == "HEAD"};
}

std::string HttpRequest::response(std::string_view page) const {
  const auto with = [this](std::string_view status, std::string_view body) {
    return fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        status, body.size(), head_only ? "" : body);
  };
  switch (kind) {
    case Kind::metrics: return with("200 OK", page);
    case Kind::other_path: return with("404 Not Found", "The metrics are at /metrics.\n");
    case Kind::other_method: return with("405 Method Not Allowed", "");
    case Kind::malformed: break;
  }
  return with("400 Bad Request", "");
}

}  // namespace acmd
