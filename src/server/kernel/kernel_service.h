// Answers the kernel's own questions, which it asks for NVMe-oF, Lustre, NFS, IPoIB and librdmacm.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/counters.h"
#include "base/fd.h"
#include "base/log.h"
#include "io/event_loop.h"

namespace acmd {

class Adapters;
class KernelGuard;
class Resolver;

// How a request ended. After a refusal the kernel asks the SA itself, and after no_path it does not.
// The kernel asks about every adapter: a foreign one is in another network namespace.
// A routed one is for another subnet, and was left to another listener.
enum class KernelCount : uint8_t { answered, refused, too_slow, foreign, no_path, routed };
constexpr auto names(KernelCount) {
  return std::to_array<std::string_view>({"answered", "refused", "too_slow", "foreign", "no_path", "routed"});
}

enum class KernelDrop : uint8_t { wrong_sender, malformed, overflow, send_failed };
constexpr auto names(KernelDrop) {
  return std::to_array<std::string_view>(
      {"kernel_wrong_sender", "kernel_malformed", "kernel_overflow", "kernel_send_failed"});
}

struct KernelStats {
  Counters<KernelCount> counts;
  Counters<KernelDrop> drops;
};

class KernelService {
 public:
  // A request still open by then is refused, and the kernel asks the SA itself. With the default options the
  // resolver gives up sooner. kernel_guard.h tells how the kernel is made to wait so long.
  static constexpr Duration kPathDeadline = 11500ms;
  // For an address the kernel waits as long as its caller likes, and has nobody else to ask.
  static constexpr Duration kAddressDeadline = 7s;
  // Further requests are refused, unless the cache has their answer.
  static constexpr size_t kMaxOpenRequests = 16'384;

  // Takes the netlink socket that systemd has passed, or else opens one. Where the kernel cannot ask us, or
  // would not hear the answer, it logs one line and stays idle. `guard` is null where there is no keeper.
  KernelService(EventLoop& loop, Log& log, Resolver& resolver, const Adapters& adapters, KernelGuard* guard,
                Fd inherited = {});
  // Refuses what is still open, so that the kernel need not wait for its time-out, and restores that
  // time-out.
  ~KernelService();

  bool listening() const;
  // Such as "answering it needs CAP_NET_ADMIN". Empty while listening.
  std::string why_idle() const;
  const KernelStats& stats() const;
  // See other_listeners.h.
  std::vector<uint32_t> other_listeners() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace acmd
