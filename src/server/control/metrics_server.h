// Serves the metrics over HTTP. A helper reads what the network sends, and asks for each page.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "control/work_share.h"
#include "http/server.h"
#include "io/supervised_helper.h"

namespace acmd {

class MetricsServer {
 public:
  MetricsServer(EventLoop& loop, Log& log, std::function<std::string()> page);

  void open(ListeningSocket socket);
  const Counters<HttpDrop>& drops() const { return drops_; }

 private:
  void take(uint8_t message);

  EventLoop& loop_;
  Log& log_;
  std::function<std::string()> page_;
  std::string last_page_;
  WorkShare share_;
  Counters<HttpDrop> drops_;
  ListeningSocket socket_;
  std::optional<SupervisedHelper> helper_;
};

}  // namespace acmd
