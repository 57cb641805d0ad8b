// Replies wait here until the loop has read from all connections that are ready, or from several. Those to
// one connection then take one system call, and a client with many connections does not fall asleep between
// any two replies.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "base/bytes.h"

namespace acmd {

class Outbox {
 public:
  class Sender {
   public:
    virtual ~Sender() = default;
    // Must not use the outbox.
    virtual void send_now(Bytes bytes) = 0;

   protected:
    size_t bytes_in_outbox() const { return waiting_; }

   private:
    friend class Outbox;
    size_t waiting_ = 0;
  };

  Outbox() = default;
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  // Where there is no room, all goes out at once. The sender must outlive the next send_all().
  void add(Sender& sender, Bytes bytes);
  void send_all();

 private:
  static constexpr size_t kCapacity = 16 << 10;
  // With more, their sockets have left the processor's cache before the replies go out.
  static constexpr size_t kMostSenders = 8;

  std::array<uint8_t, kCapacity> bytes_;
  size_t used_ = 0;
  // In the order of their bytes. One sender may come several times.
  std::array<std::pair<Sender*, size_t>, kMostSenders> runs_{};
  size_t run_count_ = 0;
};

}  // namespace acmd
