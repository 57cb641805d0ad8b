// The least that a server on a unix socket can do: epoll_wait(), recv(), send(). Cache hits are measured
// against it.
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <span>

#include "io/socket.h"

namespace {

void watch(int epoll, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  ::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

void echo(int fd) {
  std::array<char, 4096> buffer;
  const ssize_t size = ::recv(fd, buffer.data(), buffer.size(), 0);
  if (size <= 0 || ::send(fd, buffer.data(), static_cast<size_t>(size), MSG_NOSIGNAL) != size) ::close(fd);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 2) {
    std::fputs("Usage: bench_echo SOCKET\n", stderr);
    return 2;
  }
  const auto socket = acmd::listen_unix(argv[1], acmd::SocketType::stream, 0600);
  if (!socket) {
    std::fprintf(stderr, "bench_echo: %s\n", socket.error().c_str());
    return 1;
  }
  const int listener = socket->fd.get();
  const int epoll = ::epoll_create1(0);
  watch(epoll, listener);
  std::puts("ready");
  std::fflush(stdout);

  for (std::array<epoll_event, 1024> events;;) {
    const int count = ::epoll_wait(epoll, events.data(), events.size(), -1);
    for (const epoll_event& event : std::span{events}.first(count < 0 ? 0 : static_cast<size_t>(count))) {
      if (event.data.fd == listener) {
        watch(epoll, ::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK));
      } else {
        echo(event.data.fd);
      }
    }
  }
}
