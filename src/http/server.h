// An HTTP server for GET and HEAD, by libmicrohttpd, in the event loop. With no connection it has no timer.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <list>
#include <memory>
#include <string_view>

#include "base/bytes.h"
#include "base/counters.h"
#include "io/listener.h"

struct MHD_Daemon;
struct MHD_Response;

namespace acmd {

// It holds a copy of the body, and can be sent any number of times.
class HttpResponse {
 public:
  using Headers = std::initializer_list<std::pair<const char*, const char*>>;

  HttpResponse(unsigned status, std::string_view body, Headers headers = {});

 private:
  friend class HttpServer;

  unsigned status_;
  std::shared_ptr<MHD_Response> response_;
};

inline constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

enum class HttpDrop : uint8_t { malformed, too_slow };
constexpr auto names(HttpDrop) {
  return std::to_array<std::string_view>({"http_malformed", "http_too_slow"});
}

class HttpServer {
 public:
  // A connection's memory, which a request and the headers of its response must fit in.
  static constexpr size_t kMaxRequest = 8192;

  struct Limits {
    size_t connections = 0;    // One more takes the place of the one whose time ends first.
    unsigned per_address = 0;  // One more is closed. Zero for no limit.
    // From a connection's start or its last response to the next request, and from there to the response's
    // end.
    Duration timeout{};
  };
  // Gets the path without its query.
  using Handler = std::function<HttpResponse(std::string_view path)>;

  HttpServer(
      EventLoop& loop, Limits limits, Handler handler,
      std::function<void(HttpDrop)> on_drop = [](HttpDrop) {});
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  void serve(Connection connection);
  size_t connections() const { return by_socket_.size(); }

 private:
  struct Callbacks;
  struct Client {
    enum class Stage : uint8_t { first_request, response, next_request, ended };

    int socket = -1;  // The library owns it.
    ConnectionQuota::Share share;
    TimePoint deadline;
    Stage stage = Stage::first_request;
  };
  using Clients = std::list<Client>;

  bool start();
  void run();
  void advance(int socket, Client::Stage stage);
  void end_first();
  void forget(int socket);

  EventLoop& loop_;
  Limits limits_;
  Handler handler_;
  std::function<void(HttpDrop)> on_drop_;
  HttpResponse other_method_{405, "", {{"Allow", "GET, HEAD"}}};
  Clients clients_;  // By deadline.
  Clients ended_;    // Shut down, which the library has yet to notice.
  absl::flat_hash_map<int, Clients::iterator> by_socket_;
  MHD_Daemon* daemon_ = nullptr;  // Made for the first connection.
  EventLoop::Watch watch_;
  Timer timer_;
};

}  // namespace acmd
