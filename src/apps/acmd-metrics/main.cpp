// acmd-metrics: the web server of the option metrics_listen. It gets its listening socket and each page from
// the daemon, and needs no device and no file system.
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "http/metrics_protocol.h"
#include "http/server.h"
#include "io/helper_process.h"

namespace acmd {
namespace {

constexpr HttpServer::Limits kScraperLimits{.connections = 16, .timeout = 10s};

void wait_for_daemon(short events) {
  pollfd daemon{.fd = STDIN_FILENO, .events = events};
  ::poll(&daemon, 1, -1);
}

void tell_daemon(uint8_t byte) {
  wait_for_daemon(POLLOUT);
  if (::write(STDIN_FILENO, &byte, 1) != 1) throw std::runtime_error{"the daemon has gone"};
}

void read_from_daemon(std::span<std::byte> rest) {
  while (!rest.empty()) {
    wait_for_daemon(POLLIN);
    const ssize_t size = ::read(STDIN_FILENO, rest.data(), rest.size());
    if (size <= 0) throw std::runtime_error{"the daemon has gone"};
    rest = rest.subspan(static_cast<size_t>(size));
  }
}

HttpResponse respond(std::string_view path) {
  const HttpResponse::Headers headers{{"Content-Type", kMetricsContentType}, {"Connection", "close"}};
  if (path != "/metrics") return {404, "The metrics are at /metrics.\n", headers};
  tell_daemon(kWantMetrics);
  PageSize size = 0;
  read_from_daemon(std::as_writable_bytes(std::span{&size, 1}));
  std::string page(size, '\0');
  read_from_daemon(std::as_writable_bytes(std::span{page}));
  return {200, page, headers};
}

void serve() {
  EventLoop loop;
  Log log{loop.scheduler(), [](Severity, std::string_view) {}};
  ConnectionQuota quota{raise_descriptor_limit()};
  HttpServer http{loop, kScraperLimits, respond,
                  [](HttpDrop drop) { tell_daemon(static_cast<uint8_t>(drop)); }};
  const Listener listener{loop, log, quota, {Fd{kHelperDescriptor}}, [&http](Connection connection) {
                            http.serve(std::move(connection));
                          }};
  // The daemon sends nothing unasked, so this is its end.
  const EventLoop::Watch daemon = loop.watch(STDIN_FILENO, [&loop](EventLoop::Ready) { loop.stop(); });
  loop.run();
}

}  // namespace
}  // namespace acmd

int main(int argc, char** /*argv*/) try {
  if (argc != 1 || acmd::local_port(acmd::kHelperDescriptor) == 0) {
    std::fputs("acmd-metrics is started by acmd, for its option metrics_listen. See acmd-config(5).\n",
               stderr);
    return 2;
  }
  if (const auto confined = acmd::become_helper(acmd::kHelperDescriptor); !confined)
    throw std::runtime_error{confined.error()};
  std::signal(SIGPIPE, SIG_IGN);
  acmd::serve();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "acmd-metrics: %s\n", error.what());
  return EXIT_FAILURE;
}
