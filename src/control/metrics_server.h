// Serves GET /metrics over HTTP, one request a connection.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "base/counters.h"
#include "control/work_share.h"
#include "io/listener.h"

namespace acmd {

enum class HttpDrop : uint8_t { malformed, too_slow };
constexpr auto names(HttpDrop) {
  return std::to_array<std::string_view>({"http_malformed", "http_too_slow"});
}

class MetricsServer {
 public:
  // A connection past this number takes the place of the oldest.
  static constexpr size_t kMaxConnections = 16;
  static constexpr size_t kMaxRequest = 8192;
  static constexpr Duration kTimeout = 10s;  // For the whole exchange.

  MetricsServer(EventLoop& loop, std::function<std::string()> page);
  ~MetricsServer();

  void serve(Connection connection);
  const Counters<HttpDrop>& drops() const { return drops_; }

 private:
  class Exchange;

  const std::string& read_page();

  EventLoop& loop_;
  std::function<std::string()> page_;
  std::string last_page_;
  WorkShare share_;
  Counters<HttpDrop> drops_;
  std::list<Exchange> exchanges_;
};

}  // namespace acmd
