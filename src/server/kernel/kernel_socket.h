// The netlink socket on which the kernel asks for paths and addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/result.h"
#include "base/time.h"

namespace acmd {

class KernelSocket {
 public:
  static constexpr size_t kBatch = 64;

  struct Received {
    enum class Kind : uint8_t { from_kernel, from_user, too_long, overflow };

    Kind kind{};
    Bytes datagram;  // Only from the kernel.
  };

  // Uses `inherited` where that is a descriptor. Fails where the kernel would not take our answers.
  static Result<KernelSocket> open(Fd inherited = {});
  // The same test, with no socket that could swallow a request.
  static bool would_be_heard();
  KernelSocket(KernelSocket&& other) noexcept;
  KernelSocket& operator=(KernelSocket&& other) noexcept;
  ~KernelSocket();

  int fd() const { return socket_.get(); }
  // Neither of these waits, and each is one system call. What is received lasts until the next call.
  std::span<const Received> receive(TimePoint now);
  // The kernel takes any number of messages in one datagram.
  bool send(Bytes messages) const;

 private:
  struct Batch;
  explicit KernelSocket(Fd socket);

  Fd socket_;
  std::unique_ptr<Batch> batch_;
};

// These need only the descriptor, so the keeper can use them too.
bool send_to_kernel(int socket, Bytes messages);
// The kernel then asks the SA at once, although systemd holds the socket open.
void stop_listening_to_kernel(int socket);

}  // namespace acmd
