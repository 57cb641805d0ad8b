// A connected stream socket that never blocks. Idle, it holds no buffer.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/event_loop.h"
#include "io/listener.h"

namespace acmd {

class Stream final : private Outbox::Sender {
 public:
  enum class End : uint8_t {
    closed,     // By the peer, or by finish().
    broken,     // Output was lost: the peer has gone.
    oversized,  // max_input bytes held no whole message.
  };

  // None is called from within a member function. Only on_closed may destroy the stream.
  struct Handlers {
    // Gets all unused input. Returns the size of the first message, which it has dealt with, or zero where
    // that is not whole yet. It is called again for the rest.
    std::function<size_t(Bytes input)> on_input;
    // The last call.
    std::function<void(End)> on_closed;
    // Optional: the peer sends no more, but may still be reading. Without this, the stream finishes.
    std::function<void()> on_input_end;
    // Optional: output had to be queued, and is now all written.
    std::function<void()> on_drained;
  };

  struct Limits {
    size_t max_input = 4096;
    size_t max_output = 64 << 10;  // With more than this queued, the stream is congested.
  };

  // What has been read and not used, and queued and not written.
  struct Backlog {
    std::vector<uint8_t> input;
    std::vector<uint8_t> output;
  };

  Stream(EventLoop& loop, Connection connection, Limits limits, Handlers handlers);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() override { send_replies(); }

  // From on_input it goes through the loop's outbox. No allocation unless the peer is behind with its
  // reading. Nothing is ever left out: whoever writes unasked must look at congested() first.
  void write(Bytes bytes);
  void write(std::string_view text) { write({reinterpret_cast<const uint8_t*>(text.data()), text.size()}); }
  // Too much is queued, here or for this user. No input is handed over until that has changed.
  bool congested() const {
    return !backlog_.output.empty() &&
           (queued() > limits_.max_output || queued_by_user() > ConnectionQuota::kMaxQueuedBytes);
  }
  size_t queued() const { return backlog_.output.size(); }
  size_t queued_by_user() const { return connection_.share.queued_by_user(); }

  // Holds input back. A paused stream with nothing to write does not notice that its peer has gone.
  void pause();
  void resume();
  // Takes no more input, and closes once all is written.
  void finish();

  int fd() const { return connection_.fd.get(); }
  const Peer& peer() const { return connection_.peer; }
  // For a unix socket, which several processes may share. From then on, sender() is the process that wrote
  // what was last read, or zero where the kernel does not say.
  void track_sender();
  pid_t sender() const { return sender_; }
  // The user has more connections than its share: refuse its requests on this one.
  bool over_limit() { return connection_.share.over_limit(); }

  const Backlog& backlog() const { return backlog_; }
  // It is closed, though on_closed may be still to come.
  bool over() const { return state_ == State::over; }

 private:
  enum class State : uint8_t { open, input_ended, finishing, over };

  bool takes_input() const { return state_ == State::open && !paused_ && !congested(); }
  // congested() does not see the outbox, so that is only for users who keep up with their reading.
  bool fits_outbox(size_t size) const {
    return delivering_ && queued_by_user() == 0 && bytes_in_outbox() + size <= limits_.max_output;
  }
  void on_ready(EventLoop::Ready ready);
  void send_replies();
  void send_now(Bytes bytes) override;
  size_t send_some(Bytes bytes);
  void queue(Bytes bytes);
  void flush();
  void receive();
  void hold_input(size_t size);
  ssize_t receive_with_sender(MutableBytes buffer);
  size_t deliver(Bytes input);
  void deliver_backlog();
  void end(End end);
  void update_watch();

  Outbox& outbox_;
  Connection connection_;
  Limits limits_;
  Handlers handlers_;
  Backlog backlog_;
  State state_ = State::open;
  End end_ = End::closed;
  bool paused_ = false;
  bool delivering_ = false;
  bool input_held_ = false;  // The backlog may hold whole messages.
  bool tracks_sender_ = false;
  uint16_t read_size_;
  pid_t sender_ = 0;
  EventLoop::Watch watch_;
};

}  // namespace acmd
