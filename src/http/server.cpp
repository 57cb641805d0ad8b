#include "http/server.h"

#include <linux/tcp.h>
#include <microhttpd.h>
#include <netinet/in.h>

#include <new>

namespace acmd {
namespace {

// Linux counts the end of the stream as one byte.
bool sent_anything(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_bytes_received > 1;
}

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

}  // namespace

HttpResponse::HttpResponse(unsigned status, std::string_view body, Headers headers) : status_(status) {
  MHD_Response* const made =
      MHD_create_response_from_buffer(body.size(), const_cast<char*>(body.data()), MHD_RESPMEM_MUST_COPY);
  if (made == nullptr) throw std::bad_alloc{};
  response_.reset(made, MHD_destroy_response);
  for (const auto& [name, value] : headers) MHD_add_response_header(made, name, value);
}

struct HttpServer::Callbacks {
  // It comes once with the headers, once with each piece of a body, and once more at the request's end. A
  // response that is queued before the last would close the connection.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                               const char* /*version*/, const char* /*body*/, size_t* body_size,
                               void** state) {
    HttpServer& server = *static_cast<HttpServer*>(self);
    const bool allowed = method == std::string_view{"GET"} || method == std::string_view{"HEAD"};
    if (allowed && std::exchange(*state, self) == nullptr) return MHD_YES;
    if (*body_size != 0) return MHD_NO;
    server.advance(socket_of(connection), Client::Stage::response);
    const HttpResponse response = allowed ? server.handler_(path) : server.other_method_;
    return MHD_queue_response(connection, response.status_, response.response_.get());
  }

  static void on_completed(void* self, MHD_Connection* connection, void** /*state*/,
                           MHD_RequestTerminationCode code) {
    if (code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
      static_cast<HttpServer*>(self)->advance(socket_of(connection), Client::Stage::next_request);
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*state*/,
                            MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) static_cast<HttpServer*>(self)->forget(socket_of(connection));
  }
};

HttpServer::HttpServer(EventLoop& loop, Limits limits, Handler handler, std::function<void(HttpDrop)> on_drop)
    : loop_(loop),
      limits_(limits),
      handler_(std::move(handler)),
      on_drop_(std::move(on_drop)),
      timer_(loop.scheduler(), [this] { run(); }) {}

HttpServer::~HttpServer() {
  watch_ = {};
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

bool HttpServer::start() {
  // Its own limit leaves room for those that we have ended.
  daemon_ = MHD_start_daemon(
      MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, nullptr, nullptr, &Callbacks::on_request, this,
      MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(2 * limits_.connections + 64),
      MHD_OPTION_PER_IP_CONNECTION_LIMIT, limits_.per_address, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
      kMaxRequest, MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::on_completed, this, MHD_OPTION_NOTIFY_CONNECTION,
      &Callbacks::on_connection, this, MHD_OPTION_END);
  if (daemon_ == nullptr) return false;
  watch_ = loop_.watch(MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                       [this](EventLoop::Ready) { run(); });
  return true;
}

void HttpServer::serve(Connection connection) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  auto* const peer = reinterpret_cast<sockaddr*>(&address);
  if (::getpeername(connection.fd.get(), peer, &size) != 0 || (daemon_ == nullptr && !start())) return;
  // The library closes the socket where it refuses it.
  const int socket = connection.fd.release();
  if (MHD_add_connection(daemon_, socket, peer, size) != MHD_YES) return;
  if (clients_.size() >= limits_.connections) end_first();
  by_socket_[socket] = clients_.insert(
      clients_.end(), {socket, std::move(connection.share), loop_.scheduler().now() + limits_.timeout});
  timer_.start({});
}

void HttpServer::run() {
  const TimePoint now = loop_.scheduler().now();
  while (!clients_.empty() && clients_.front().deadline <= now) end_first();
  MHD_run(daemon_);
  // The library has no time-outs of its own here, so it names one only where it has more to do at once.
  if (MHD_UNSIGNED_LONG_LONG wait = 0; MHD_get_timeout(daemon_, &wait) == MHD_YES) return timer_.start({});
  clients_.empty() ? timer_.stop() : timer_.start(clients_.front().deadline - now);
}

void HttpServer::advance(int socket, Client::Stage stage) {
  const Clients::iterator client = by_socket_.at(socket);
  if (client->stage == Client::Stage::ended) return;
  client->stage = stage;
  client->deadline = loop_.scheduler().now() + limits_.timeout;
  clients_.splice(clients_.end(), clients_, client);
}

void HttpServer::end_first() {
  Client& client = clients_.front();
  if (std::exchange(client.stage, Client::Stage::ended) != Client::Stage::next_request) {
    on_drop_(HttpDrop::too_slow);
    // Or the kernel would keep the unsent rest of a response for a deaf client.
    const linger discard{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(client.socket, SOL_SOCKET, SO_LINGER, &discard, sizeof discard);
  }
  ::shutdown(client.socket, SHUT_RDWR);
  ended_.splice(ended_.end(), clients_, clients_.begin());
}

void HttpServer::forget(int socket) {
  const auto found = by_socket_.extract(socket);
  if (!found) return;
  const Clients::iterator client = found.mapped();
  // The library answers what it cannot parse by itself, and tells us nothing.
  if (client->stage == Client::Stage::first_request && sent_anything(socket)) on_drop_(HttpDrop::malformed);
  (client->stage == Client::Stage::ended ? ended_ : clients_).erase(client);
}

}  // namespace acmd
