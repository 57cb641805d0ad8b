#include "server/control/metrics_server.h"

#include "http/metrics_protocol.h"

namespace acmd {

MetricsServer::MetricsServer(EventLoop& loop, Log& log, std::function<std::string()> page)
    : loop_(loop), log_(log), page_(std::move(page)) {}

void MetricsServer::open(ListeningSocket socket) {
  socket_ = std::move(socket);
  const auto on_input = [this](Bytes input) {
    take(input.front());
    return size_t{1};
  };
  helper_.emplace(loop_, log_, "acmd-metrics", socket_.fd.get(),
                  SupervisedHelper::Hooks{.on_input = on_input});
}

void MetricsServer::take(uint8_t message) {
  if (message < names(HttpDrop{}).size()) drops_.add(static_cast<HttpDrop>(message));
  if (message != kWantMetrics) return;
  // A scraper that asks without pause gets the same page several times.
  const TimePoint now = loop_.scheduler().now();
  if (share_.delay(now) <= Duration::zero()) share_.spend(now, [this] { last_page_ = page_(); });
  const auto size = static_cast<PageSize>(last_page_.size());
  helper_.value().write({reinterpret_cast<const uint8_t*>(&size), sizeof size});
  helper_.value().write({reinterpret_cast<const uint8_t*>(last_page_.data()), size});
}

}  // namespace acmd
