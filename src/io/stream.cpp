#include "io/stream.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace acmd {
namespace {

// One read for each turn of the loop, so that no connection holds up another.
constexpr uint16_t kReadSize = 4096;
// A user's further connections get less, or thousands of busy ones would make a turn take seconds. Any
// request of librdmacm still comes in one read.
constexpr size_t kFullReadsPerUser = 256;
constexpr uint16_t kShortReadSize = 256;

void drop_front(std::vector<uint8_t>& buffer, size_t count) {
  buffer.erase(buffer.begin(), buffer.begin() + static_cast<ptrdiff_t>(count));
  if (buffer.empty()) buffer.shrink_to_fit();
}

bool worth_retrying() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Stream::Stream(EventLoop& loop, Connection connection, Limits limits, Handlers handlers)
    : outbox_(loop.outbox()),
      connection_(std::move(connection)),
      limits_(limits),
      handlers_(std::move(handlers)),
      read_size_(connection_.share.connections_of_user() <= kFullReadsPerUser ? kReadSize : kShortReadSize),
      watch_(loop.watch(fd(), [this](EventLoop::Ready ready) { on_ready(ready); })) {}

void Stream::write(Bytes bytes) {
  if (fits_outbox(bytes.size())) return outbox_.add(*this, bytes);
  send_replies();
  send_now(bytes);
}

void Stream::send_replies() {
  if (bytes_in_outbox() != 0) outbox_.send_all();
}

void Stream::send_now(Bytes bytes) {
  const size_t sent = backlog_.output.empty() && !over() ? send_some(bytes) : 0;
  if (sent != bytes.size()) queue(bytes.subspan(sent));
}

void Stream::queue(Bytes bytes) {
  if (over()) return;
  backlog_.output.insert(backlog_.output.end(), bytes.begin(), bytes.end());
  connection_.share.set_queued_bytes(queued());
  update_watch();
}

void Stream::pause() {
  send_replies();
  paused_ = true;
  update_watch();
}

void Stream::resume() {
  paused_ = false;
  update_watch();
}

void Stream::finish() {
  send_replies();
  if (over()) return;
  state_ = State::finishing;
  if (queued() == 0) end(End::closed);
  update_watch();
}

void Stream::track_sender() {
  const int on = 1;
  tracks_sender_ = ::setsockopt(fd(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0;
}

void Stream::on_ready(EventLoop::Ready ready) {
  if (ready.write && queued() != 0 && state_ != State::over) flush();
  if (input_held_ && takes_input()) deliver_backlog();
  if (ready.read && takes_input()) receive();
  if (state_ != State::over) return update_watch();

  watch_.want(false, false);
  const auto on_closed = std::move(handlers_.on_closed);  // It may destroy the stream, and itself with it.
  on_closed(end_);
}

size_t Stream::send_some(Bytes bytes) {
  const ssize_t sent = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<size_t>(sent);
  if (!worth_retrying()) end(End::broken);
  return 0;
}

void Stream::flush() {
  drop_front(backlog_.output, send_some(backlog_.output));
  connection_.share.set_queued_bytes(queued());
  if (queued() != 0) return;
  if (state_ == State::finishing) {
    end(End::closed);
  } else if (handlers_.on_drained) {
    handlers_.on_drained();
  }
}

void Stream::receive() {
  std::array<uint8_t, kReadSize> buffer;
  const MutableBytes room{buffer.data(), read_size_};
  const ssize_t received =
      tracks_sender_ ? receive_with_sender(room) : ::recv(fd(), room.data(), room.size(), 0);
  if (received < 0) {
    if (!worth_retrying()) end(End::broken);
  } else if (received == 0) {
    state_ = State::input_ended;
    handlers_.on_input_end ? handlers_.on_input_end() : finish();
  } else if (backlog_.input.empty()) {
    const Bytes fresh = room.first(static_cast<size_t>(received));
    const Bytes unused = fresh.subspan(deliver(fresh));
    backlog_.input.assign(unused.begin(), unused.end());
  } else {
    backlog_.input.insert(backlog_.input.end(), buffer.data(), buffer.data() + received);
    deliver_backlog();
  }
}

// There is room for the credentials alone, so the kernel closes any descriptor that comes along.
ssize_t Stream::receive_with_sender(MutableBytes buffer) {
  alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(ucred))> control;
  iovec place{buffer.data(), buffer.size()};
  msghdr message{
      .msg_iov = &place, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t received = ::recvmsg(fd(), &message, 0);
  if (received <= 0) return received;
  ucred credentials{};
  if (const cmsghdr* const first = CMSG_FIRSTHDR(&message);
      first != nullptr && first->cmsg_type == SCM_CREDENTIALS) {
    std::memcpy(&credentials, CMSG_DATA(first), sizeof credentials);
  }
  sender_ = credentials.pid;
  return received;
}

size_t Stream::deliver(Bytes input) {
  Bytes rest = input;
  do {
    delivering_ = true;
    const size_t size = takes_input() ? handlers_.on_input(rest) : 0;
    delivering_ = false;
    if (size == 0) {
      hold_input(rest.size());
      break;
    }
    rest = rest.subspan(size);
  } while (!rest.empty());
  return input.size() - rest.size();
}

void Stream::hold_input(size_t size) {
  input_held_ = !takes_input();
  if (input_held_ || size < limits_.max_input) return;
  send_replies();
  end(End::oversized);
}

void Stream::deliver_backlog() {
  input_held_ = false;
  drop_front(backlog_.input, deliver(backlog_.input));
}

void Stream::end(End end) {
  if (state_ == State::over) return;
  state_ = State::over;
  end_ = end;
  // The socket is readable from now on, which brings the loop back here to call on_closed.
  ::shutdown(fd(), SHUT_RDWR);
  update_watch();
}

void Stream::update_watch() {
  if (state_ == State::over) return watch_.want(true, false);
  // Waiting until it can write is how the loop is brought back for input that was held.
  watch_.want(takes_input(), queued() != 0 || (input_held_ && takes_input()));
}

}  // namespace acmd
