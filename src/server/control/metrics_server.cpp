#include "server/control/metrics_server.h"

namespace acmd {

MetricsServer::MetricsServer(EventLoop& loop, std::function<std::string()> page)
    : loop_(loop),
      page_(std::move(page)),
      http_(loop, kLimits, [this](std::string_view path) { return respond(path); }) {}

HttpResponse MetricsServer::respond(std::string_view path) {
  const HttpResponse::Headers headers{{"Content-Type", kMetricsContentType}, {"Connection", "close"}};
  if (path != "/metrics") return {404, "The metrics are at /metrics.\n", headers};
  // A scraper that asks without pause gets the same page several times.
  const TimePoint now = loop_.scheduler().now();
  if (share_.delay(now) <= Duration::zero()) share_.spend(now, [this] { last_page_ = page_(); });
  return {200, last_page_, headers};
}

}  // namespace acmd
