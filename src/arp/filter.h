// The filter in the kernel that overhears and steers on one IPoIB interface, as the logic sees it. It holds
// that interface's hints, which therefore never leave their partition.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "arp/hint.h"
#include "arp/packet.h"

namespace acmd::arp {

// The kernel's solicitations that would go to a group, and what has become of them.
enum class ArpCount : uint8_t {
  solicitation,
  steered,
  wrong_hint,
  would_spare,
  would_be_wrong,
  announcement
};
constexpr auto names(ArpCount) {
  return std::to_array<std::string_view>(
      {"solicitation", "steered", "wrong_hint", "would_spare", "would_be_wrong", "announcement"});
}

class Filter {
 public:
  // It overhears in each.
  enum class Mode : uint8_t { pass, observe, steer };

  // None is called from within the functions below.
  struct Listener {
    std::function<void(const Address& source, const Address& target)> on_steered;
    // Another host has had to ask a whole group for an address that is watched.
    std::function<void(const Address& own)> on_asked;
    // Once after want_hint(), when one has been overheard.
    std::function<void(const Address& overheard)> on_hint;
    // Once after the start and after make_room(), when a hint has found no room.
    std::function<void()> on_full;
  };

  virtual ~Filter() = default;

  virtual void listen(Listener listener) = 0;
  virtual void set_mode(Mode mode) = 0;
  // It is not steered. False where the kernel has not taken it.
  virtual bool send(const Packet& packet) = 0;
  virtual bool is_router() const = 0;

  // Sends a solicitation that is steered in any mode, and that no listener hears of.
  virtual void send_test(const Packet& packet) = 0;
  // Whether the last of these was steered, and has had its reply.
  virtual bool test_passed() const = 0;

  // From `quiet` on. A second call replaces the first.
  virtual void watch(const Address& own, Duration quiet) = 0;
  virtual void unwatch(const Address& own) = 0;

  // Whether the address has been heard from since it was last steered.
  virtual bool answered(const Address& target) const = 0;
  virtual void forget(const Address& target) = 0;
  virtual void want_hint() = 0;
  // In an order that differs from host to host.
  virtual std::vector<Hint> hints(size_t most) const = 0;
  virtual size_t hint_count() const = 0;
  // From the publisher. It gives way to what this host has overheard.
  virtual void offer(const Hint& hint) = 0;
  // Forgets the hints that were heard longest ago.
  virtual void make_room() = 0;

  // Those that only the kernel can count.
  virtual Counters<ArpCount> counts() const = 0;
};

}  // namespace acmd::arp
