// A descriptor of the kernel's MAD layer, which matches replies to requests and joins RMPP segments.
#pragma once

#include <infiniband/umad.h>

#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "base/time.h"
#include "ib/port.h"

namespace acmd {

// A link reads so many messages, and then other descriptors get their turn.
inline constexpr int kMadsPerTurn = 64;

// libibumad's header, and the message after it.
class UmadBuffer {
 public:
  explicit UmadBuffer(size_t capacity) : bytes_(sizeof(ib_user_mad) + capacity) {}
  // A message for queue pair 1 of that LID.
  UmadBuffer(Bytes message, Lid lid, uint8_t sl, uint16_t pkey_index);

  ib_user_mad& header() { return *reinterpret_cast<ib_user_mad*>(bytes_.data()); }
  MutableBytes message() { return MutableBytes{bytes_}.subspan(sizeof(ib_user_mad)); }
  void add_grh(Gid destination);
  // Sends it once. Where that fails, errno says why.
  bool send(int handle, int agent, Duration timeout);

 private:
  std::vector<uint8_t> bytes_;
};

// Gives libibumad's handle.
Result<int> open_umad_port(const PortId& port);
// It does not wait for a hung adapter. The kernel does: it first wants the completions of what was sent, and
// those queue behind any MAD that the driver has passed to the firmware (ib_mad_recv_done() in core/mad.c).
void close_umad_port(int handle);

}  // namespace acmd
