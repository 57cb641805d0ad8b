// Replies wait here until the loop has read from all connections that are ready. Those to one connection then
// take one system call, and a client with many connections does not fall asleep between any two replies.
#pragma once

#include <array>
#include <cstddef>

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

  // Where there is no room, all goes out at once. The sender must outlive the next send_all().
  void add(Sender& sender, Bytes bytes);
  void send_all();

 private:
  struct Item {
    Sender* sender;
    size_t size;
  };

  size_t count_ = 0;
  size_t used_ = 0;
  std::array<Item, 128> items_;
  std::array<uint8_t, 16 << 10> bytes_;
};

}  // namespace acmd
