#include "control/metrics_server.h"

#include <absl/strings/str_split.h>

#include <vector>

#include "io/stream.h"

namespace acmd {
namespace {

std::string http_head(std::string_view status, size_t length) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
      status, length);
}

}  // namespace

class MetricsServer::Exchange {
 public:
  Exchange(MetricsServer& server, Connection connection)
      : server_(server),
        stream_(server.loop_, std::move(connection), {.max_input = kMaxRequest},
                {.on_input = [this](Bytes input) { return on_input(input); },
                 .on_closed =
                     [this](Stream::End end) {
                       if (end == Stream::End::oversized) server_.drops_.add(HttpDrop::malformed);
                       remove();
                     }}),
        deadline_(server.loop_.scheduler(), [this] {
          server_.drops_.add(HttpDrop::too_slow);
          remove();
        }) {
    deadline_.start(kPatience);
  }

 private:
  size_t on_input(Bytes input) {
    const std::string_view text{reinterpret_cast<const char*>(input.data()), input.size()};
    if (text.find("\n\r\n") == std::string_view::npos && text.find("\n\n") == std::string_view::npos)
      return 0;
    stream_.write(server_.respond(text.substr(0, text.find_first_of("\r\n"))));
    stream_.finish();
    return input.size();
  }

  void remove() {
    server_.exchanges_.remove_if([this](const Exchange& exchange) { return &exchange == this; });
  }

  MetricsServer& server_;
  Stream stream_;
  Timer deadline_;
};

MetricsServer::MetricsServer(EventLoop& loop, std::function<std::string()> page)
    : loop_(loop), page_(std::move(page)) {}

MetricsServer::~MetricsServer() = default;

void MetricsServer::serve(Connection connection) {
  if (exchanges_.size() == kMaxConnections) {
    drops_.add(HttpDrop::too_slow);
    exchanges_.pop_front();
  }
  exchanges_.emplace_back(*this, std::move(connection));
}

std::string MetricsServer::respond(std::string_view request_line) {
  const std::vector<std::string> words = absl::StrSplit(std::string{request_line}, ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
    drops_.add(HttpDrop::malformed);
    return http_head("400 Bad Request", 0);
  }
  if (words[0] != "GET" && words[0] != "HEAD") return http_head("405 Method Not Allowed", 0);
  const bool found = words[1] == "/metrics" || words[1].starts_with("/metrics?");
  const std::string body = found ? page_() : "The metrics are at /metrics.\n";
  return http_head(found ? "200 OK" : "404 Not Found", body.size()) + (words[0] == "GET" ? body : "");
}

}  // namespace acmd
