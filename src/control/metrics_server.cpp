#include "control/metrics_server.h"

#include "io/stream.h"
#include "protocol/http.h"

namespace acmd {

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
    deadline_.start(kTimeout);
  }

 private:
  size_t on_input(Bytes input) {
    const auto request = HttpRequest::parse({reinterpret_cast<const char*>(input.data()), input.size()});
    if (!request) return 0;
    if (request->kind == HttpRequest::Kind::malformed) server_.drops_.add(HttpDrop::malformed);
    stream_.write(request->response(request->kind == HttpRequest::Kind::metrics ? server_.read_page() : ""));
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

// A scraper that asks without pause gets the same page several times.
const std::string& MetricsServer::read_page() {
  const TimePoint now = loop_.scheduler().now();
  if (share_.delay(now) <= Duration::zero()) share_.spend(now, [this] { last_page_ = page_(); });
  return last_page_;
}

void MetricsServer::serve(Connection connection) {
  if (exchanges_.size() == kMaxConnections) {
    drops_.add(HttpDrop::too_slow);
    exchanges_.pop_front();
  }
  exchanges_.emplace_back(*this, std::move(connection));
}

}  // namespace acmd
