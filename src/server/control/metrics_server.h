// Serves GET /metrics over HTTP, one request a connection.
#pragma once

#include <functional>
#include <string>

#include "control/work_share.h"
#include "http/server.h"

namespace acmd {

class MetricsServer {
 public:
  static constexpr HttpServer::Limits kLimits{.connections = 16, .timeout = 10s};

  MetricsServer(EventLoop& loop, std::function<std::string()> page);

  void serve(Connection connection) { http_.serve(std::move(connection)); }
  const Counters<HttpDrop>& drops() const { return http_.drops(); }

 private:
  HttpResponse respond(std::string_view path);

  EventLoop& loop_;
  std::function<std::string()> page_;
  std::string last_page_;
  WorkShare share_;
  HttpServer http_;
};

}  // namespace acmd
