#include "io/listener.h"

#include <sys/socket.h>

namespace acmd {
namespace {

// For each turn of the loop, so that a flood of connections holds up no request.
constexpr int kAcceptBatch = 32;

}  // namespace

Listener::Listener(EventLoop& loop, Log& log, ConnectionQuota& quota, ListeningSocket socket,
                   std::function<void(Connection)> accepted)
    : log_(log),
      quota_(quota),
      socket_(std::move(socket)),
      accepted_(std::move(accepted)),
      watch_(loop.watch(fd(), [this](EventLoop::Ready) { accept_up_to(kAcceptBatch); })),
      retry_(loop.scheduler(), [this] { watch_.want(true, false); }) {}

void Listener::accept_up_to(int count) {
  while (count-- > 0 && accept_one()) {
  }
}

bool Listener::accept_one() {
  Fd connected{::accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  if (!connected) {
    if (errno == EAGAIN) return false;
    if (errno == ECONNABORTED || errno == EINTR) return true;
    // The socket stays readable, so the loop would come straight back.
    log_.warning(Topic::daemon, "cannot accept connections for now: {}", std::strerror(errno));
    quota_.drops().add(ConnectionDrop::no_descriptor);
    watch_.want(false, false);
    retry_.start(kRetryInterval);
    return false;
  }
  const Peer peer = Peer::of(connected.get());
  if (auto share = quota_.admit(peer.requester)) {
    accepted_({std::move(connected), peer, std::move(*share)});
  } else {
    log_.warning({Topic::daemon, peer.requester},
                 "turned away {}, who holds too many of the {} possible connections", peer,
                 quota_.capacity());
  }
  return true;
}

}  // namespace acmd
