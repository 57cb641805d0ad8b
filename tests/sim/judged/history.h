// What was true of a simulated cluster, at each moment since it began.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tests/sim/cluster/cluster.h"

namespace acmd::sim {

// An SA that answers within this holds nobody up.
inline constexpr Duration kQuickSa = 100ms;
// After trouble with the SA, a daemon's next join may wait for its back-off.
inline constexpr Duration kRejoining = 75s;

// A host and its first port.
struct Node {
  bool owns(const Address& address) const { return std::ranges::find(addresses, address) != addresses.end(); }

  Port port;
  std::vector<Address> addresses;  // Its names and IP addresses, whether or not it runs a daemon.
  bool daemon = false;             // One that runs, and does not hang.
};

// A stretch of time in which nothing changed. A route or hosts file is a copy of one.
struct Moment {
  const Node& node(size_t number) const { return *nodes.at(number - 1); }
  // Null where there is none. Their ports may be down.
  const Node* with_gid(Gid gid) const;
  const Node* owner_of(const Address& address) const;
  // What the SA would have said of the path from a host to a GID.
  std::optional<PathRecord> path(size_t from, Gid to, PKey pkey = kDefaultPKey,
                                 const PathConstraints& constraints = {}) const;

  bool sa_troubled() const {
    return sa_out || sa_faults || sa_delay > kQuickSa || backlog_until > began + kQuickSa;
  }

  TimePoint began;
  TimePoint ended = TimePoint::max();
  std::vector<std::shared_ptr<const Node>> nodes;
  std::optional<std::vector<QosRule>> qos;
  Lifetime lifetime;
  bool sa_out = false;       // Dead or silent.
  bool sa_faults = false;    // Messages to and from it are lost, doubled or delayed.
  bool peer_faults = false;  // Those between hosts are.
  Duration sa_delay{};
  TimePoint backlog_until;
};

class History {
 public:
  explicit History(Cluster& cluster) : cluster_(cluster) { look(); }

  // Call it after each change, before time passes.
  void look();
  // How often a port, an address or the policy has changed.
  size_t changes() const { return changes_; }
  TimePoint now() const { return cluster_.scheduler().now(); }
  Duration age() const { return now() - moments_.front().began; }
  // The longest that the SA has taken to answer, from `since` on.
  Duration longest_round_trip(TimePoint since) const;
  // Moments stay where they are for as long as the history lasts.
  const Moment& present() const { return moments_.back(); }

  // The earliest time, from `since` on, at which `holds` was true of the cluster.
  std::optional<TimePoint> first(TimePoint since, const auto& holds) const {
    auto moment = std::ranges::upper_bound(moments_, since, {}, &Moment::ended);
    moment = std::find_if(moment, moments_.end(), holds);
    return moment == moments_.end() ? std::nullopt : std::optional{std::max(since, moment->began)};
  }
  bool ever(TimePoint since, const auto& holds) const { return first(since, holds).has_value(); }
  // Since when `holds` has been true without a break. Now, if it is not.
  TimePoint unbroken_since(const auto& holds) const {
    const auto other = std::find_if_not(moments_.rbegin(), moments_.rend(), holds);
    return other == moments_.rend() ? TimePoint{} : std::min(other->ended, now());
  }
  const Moment& at(TimePoint time) const {
    return *std::ranges::upper_bound(moments_, time, {}, &Moment::ended);
  }

 private:
  Cluster& cluster_;
  std::deque<Moment> moments_;
  size_t changes_ = 0;
};

}  // namespace acmd::sim
