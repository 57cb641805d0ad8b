// What stays the same throughout a schedule: the fabric's shape, and every option.
#pragma once

#include <initializer_list>
#include <string>

#include "tests/sim/cluster/cluster.h"

namespace acmd::sim {

inline constexpr size_t kDaemons = 4;
inline constexpr size_t kCast = 6;    // The hosts that faults befall. Those past kDaemons run no daemon.
inline constexpr size_t kCrowd = 54;  // Enough ports for a burst to fetch a table. The last is no tenant.
inline constexpr PKey kTenant{0x8002};

// What a policy tells apart. Services from kService + 1 on are all alike.
inline constexpr uint64_t kService = 0x1061144;
inline constexpr uint8_t kClass = 32;

// These move from host to host.
const Address& floating_ip();
const Address& floating_name();

// Chance that is the schedule's own, so that a seed means the same whatever the daemons draw.
class Dice {
 public:
  explicit Dice(uint64_t seed) : source_(seed) {}

  uint64_t seed() { return source_.random(); }
  size_t below(size_t limit) { return source_.random() % limit; }
  bool one_in(size_t count) { return below(count) == 0; }
  Duration up_to(Duration limit) { return source_.jitter(limit); }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  Scheduler source_;
};

std::optional<std::vector<QosRule>> any_policy(Dice& dice);
Duration any_sa_delay(Dice& dice);
inline size_t any_asker(Dice& dice) { return dice.one_in(4) ? 1 + dice.below(kDaemons) : 1; }

struct Setting {
  explicit Setting(Dice& dice);

  // Faults and questions keep coming back to one pair of hosts, or they would seldom meet.
  size_t any_host(Dice& dice) const { return dice.one_in(2) ? favourite : 1 + dice.below(kCast); }
  // In the default partition.
  bool is_limited(size_t number) const { return limited && (number == 1 || number == 5); }
  // Where the options give none, a time of that order.
  Duration lease() const { return layout.options.route_refresh.value_or(1min); }

  size_t hosts;
  size_t favourite;
  bool functions;  // Hosts 4 and 6 are virtual functions of host 2's port.
  bool files;
  bool limited;
  bool deaf_fabric;  // No port answers probes.
  Duration sa_delay;
  bool map = false;
  bool map_at_sm = false;
  Layout layout;
};

std::string describe(const Setting& setting);

}  // namespace acmd::sim
