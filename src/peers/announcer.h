// An endpoint's own addresses, and telling the peers of them unasked.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "base/spaced_timer.h"
#include "peers/conflicts.h"
#include "peers/peer_channel.h"
#include "status/views.h"

namespace acmd {

inline constexpr Address kNoAddress;

class Announcer {
 public:
  Announcer(Environment& env, Port& port, PeerChannel& channel, Conflicts& conflicts);

  // Announces those that are new, and returns those that have gone.
  std::vector<Address> set_addresses(std::vector<LocalAddress> addresses);
  const std::vector<LocalAddress>& addresses() const { return addresses_; }
  bool has(const Address& address) const { return states_.contains(address); }
  // One of that type where there is one, else the first. None where there are no addresses.
  const Address& address_like(Address::Type type) const {
    if (addresses_.empty()) return kNoAddress;
    if (type == Address::Type::gid || type == Address::Type::lid) return addresses_.front().address;
    for (const LocalAddress& local : addresses_) {
      if (local.address.type() == type) return local.address;
    }
    return addresses_.front().address;
  }

  // The port is back, or has a new LID or GID: announces every address, once the group is joined again.
  void announce_all_after_rejoin();
  void on_channel_change();

  // A peer has asked for the address. Where one asks, a job is starting and all others will: telling them now
  // takes one multicast for this host, where their asking would take one for each pair.
  void introduce(const Address& address);
  // The address went out as the source of a multicast request, so it needs no introduction.
  void note_sent(const Address& address);

 private:
  enum class Due : uint8_t { nothing, introduction, announcement };
  struct State {
    Due due = Due::nothing;
    TimePoint last_sent;
  };

  void make_due(const Address& address, State& state, Due due);
  void schedule(Duration spread);
  void send_some();

  Environment& env_;
  Port& port_;
  PeerChannel& channel_;
  Conflicts& conflicts_;
  std::vector<LocalAddress> addresses_;
  absl::flat_hash_map<Address, State> states_;
  std::vector<Address> due_;
  bool awaiting_rejoin_ = false;
  SpacedTimer timer_;
};

}  // namespace acmd
