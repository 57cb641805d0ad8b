// Messages over the lab's SOCK_SEQPACKET sockets.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "wire/messages.h"

namespace lab {

using Bytes = std::vector<uint8_t>;
using View = std::span<const uint8_t>;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_{fd} {}
  Fd(Fd&& other) noexcept : fd_{other.release()} {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    other.reset();
    return *this;
  }
  ~Fd() { reset(); }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void reset() {
    if (fd_ >= 0) ::close(release());
  }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

template <class T>
View bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}
inline View text_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// The structure at the start of `bytes`; what is missing reads as zero.
template <class T>
T read_as(View bytes) {
  T value{};
  std::copy_n(bytes.begin(), std::min(sizeof value, bytes.size()), reinterpret_cast<uint8_t*>(&value));
  return value;
}

// A body's first bytes travel in the packet. The rest follows in a memory file, since an SA table can
// outgrow any socket buffer.
constexpr size_t kInline = 4352;

struct Message {
  Op op{};
  uint32_t size = 0;
  std::array<uint8_t, kInline> start;
  Fd attached;

  View head() const { return {start.data(), std::min<size_t>(size, kInline)}; }
  template <class T>
  T as() const {
    return read_as<T>(head());
  }
  // Fills `size` bytes.
  void copy_to(void* out) const;
  Bytes body() const;
};

enum class Io { done, again, closed };

Fd connect_to(const char* path);
// The body is `first` and then `second`. Only a short message can carry a descriptor.
Io try_send(int socket, Op op, View first, View second = {}, int attach = -1);
Io try_receive(int socket, Message& message, int flags = 0);
// These two wait, whatever the socket's mode, and return false once the other end has gone.
bool send(int socket, Op op, View first, View second = {});
bool receive(int socket, Message& message);

}  // namespace lab
