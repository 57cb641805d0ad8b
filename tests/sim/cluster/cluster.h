// Many hosts that run the real resolver, on one simulated fabric and one clock. A seed decides all chance.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "tests/sim/cluster/host.h"

namespace acmd::sim {

inline constexpr Rate kRate10{3};
inline constexpr Rate kRate40{7};
inline constexpr Rate kRate100{16};
inline constexpr Mtu kMtu1024{3};
inline constexpr Mtu kMtu2048{4};
inline constexpr Mtu kMtu4096{5};

// 100 Gb/s and MTU 4096, in the default partition.
PortInfo adapter(std::string device = "mlx5_0", uint8_t number = 1);

struct Layout {
  ResolveOptions options;
  SaBehaviour sa;
  std::optional<std::vector<QosRule>> qos;
  uint8_t lmc = 0;
  // The first so many hosts run a daemon, and start with empty caches once the cluster has settled.
  size_t daemons = SIZE_MAX;
  uint64_t seed = 1;
  // Called for each host before its daemon starts.
  std::function<void(Host&, size_t number)> prepare;
};

// Host n, from 1, is called "node<n>" and has one active port, with the address 10.0.0.<n> (and so on past
// 255).
class Cluster {
 public:
  explicit Cluster(size_t hosts, const Layout& layout = {});

  static std::string name(size_t number) { return fmt::format("node{}", number); }
  static Address ip(size_t number) { return address(fmt::format("10.0.{}.{}", number >> 8, number & 0xFF)); }

  size_t size() const { return hosts_.size(); }
  Host& host(size_t number) { return hosts_.at(number - 1); }
  std::deque<Host>& hosts() { return hosts_; }
  Sa& sa() { return sa_; }
  Subnet& subnet() { return subnet_; }
  Scheduler& scheduler() { return scheduler_; }

  void pass(Duration duration) { subnet_.wire.pass(duration); }
  bool idle() const { return scheduler_.running_timers() == 0; }
  // Lets time pass until nothing is left to happen. Throws if that takes more than an hour.
  void settle();
  // Starts counting messages from zero.
  void reset_counts();

  // What the SA would say now of the path between two hosts' first ports.
  std::optional<PathRecord> truth(size_t from, size_t to, const PathConstraints& constraints = {},
                                  PKey pkey = kDefaultPKey);

 private:
  Scheduler scheduler_;
  Subnet subnet_;
  Sa sa_;
  std::deque<Host> hosts_;
};

}  // namespace acmd::sim
