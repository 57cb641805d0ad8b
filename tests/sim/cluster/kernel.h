// A simulated host's routing and neighbour tables. Addresses that differ only in their last two bytes are on
// one link.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "interfaces/ip_stack.h"
#include "tests/sim/cluster/subnet.h"

namespace acmd::sim {

class Kernel final : public IpStack {
 public:
  Kernel(Scheduler& scheduler, Subnet& subnet, const std::vector<Port*>& ports)
      : scheduler_(scheduler), subnet_(subnet), ports_(ports) {}

  // What the neighbour table holds as valid.
  std::optional<Gid> entry(const Address& ip) const;
  // Has it learn the address's present owner, or that there is none.
  void ping(const Address& ip);
  // As `ip neighbour add ... nud permanent`.
  void fix(const Address& ip, Gid gid);
  // As `ip neighbour flush`.
  void flush();
  // As when the daemon's socket overflows: what `change` does goes untold.
  void miss(const std::function<void()>& change);
  bool followed() const;

  const Address* source_for(const Address& destination) override;
  IpReach reach(const Address& destination, const Address& source, int interface_index) override;
  Neighbour neighbour(const Address& destination, int interface_index) override;
  Ticket follow_neighbours(NeighbourListener listener) override;
  bool solicit(const Address& destination, int interface_index, Solicit whom) override;
  bool behind() override { return static_cast<bool>(untold); }
  void catch_up() override;

  bool has_gateway = false;      // For all that is on no link.
  bool may_solicit = true;       // The daemon has CAP_NET_ADMIN.
  std::function<void()> untold;  // A change that waits for catch_up().
  size_t system_calls = 0;
  size_t unicasts = 0;  // Solicitations that the daemon has asked for.
  size_t broadcasts = 0;

 private:
  struct Row {
    Neighbour entry;
    uint64_t solicitation = 0;  // The one whose outcome counts.
  };

  const InterfaceAddress* interface_for(const Address& destination) const;
  std::optional<Gid> owner_of(const Address& ip, int interface_index) const;
  void ask(const Address& ip, int interface_index, std::optional<Gid> only, uint64_t solicitation, int tries);
  void set(const Address& ip, int interface_index, Neighbour::State state, Gid gid = {});

  Scheduler& scheduler_;
  Subnet& subnet_;
  const std::vector<Port*>& ports_;
  absl::flat_hash_map<std::pair<int, Address>, Row> table_;
  std::vector<Callback<const Neighbour*>> listeners_;
  uint64_t solicitations_ = 0;
  bool deaf_ = false;
};

}  // namespace acmd::sim
